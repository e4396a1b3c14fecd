apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    team: retail
---
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
  namespace: shop
spec:
  limits:
    - type: Container
      defaultRequest:
        cpu: 100m
        memory: 128Mi
---
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: retail
spec:
  namespaceSelector:
    matchLabels:
      team: retail
  hard:
    pods: "10"
    requests.cpu: "2"
    requests.memory: 4Gi
  # A rollout may take this much more, while its old pods still run.
  surge:
    requests.cpu: 150m
