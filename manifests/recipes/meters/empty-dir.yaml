# The sizes of pods' emptyDir volumes, on disk or in memory. Kubernetes' own quota counts none of them.
#
# A pod with an emptyDir that has no `sizeLimit` is refused, and so is one to which a sidecar injector adds such a volume.
# To charge those a fixed amount instead, give the path a default. The kubelet takes a `sizeLimit` of 0 for none.
# Source: https://kubernetes.io/docs/concepts/storage/volumes/#emptydir
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: empty-dir
spec:
  fields:
    - resource: pods
      version: v1
      each: $.spec.volumes[*].emptyDir
      multiply:
        - {path: $.sizeLimit}
