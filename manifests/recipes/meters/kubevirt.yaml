# KubeVirt's virtual CPUs: sockets x cores x threads. By default a machine's pod requests only a tenth of those.
#
# `vcpus` counts the instances that exist, which is what runs. `defined-vcpus` counts every VirtualMachine, stopped or not,
# so it refuses at `kubectl apply` and in `kquota check`. It charges 1 for a machine that takes its CPUs from an instance
# type or from its resources, so use it beside `vcpus` and not in its place.
# Source: https://github.com/kubevirt/user-guide
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: vcpus
spec:
  fields:
    - resource: virtualmachineinstances.kubevirt.io
      version: v1
      multiply:
        - {path: $.spec.domain.cpu.sockets, default: "1"}
        - {path: $.spec.domain.cpu.cores, default: "1"}
        - {path: $.spec.domain.cpu.threads, default: "1"}
---
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: defined-vcpus
spec:
  fields:
    - resource: virtualmachines.kubevirt.io
      version: v1
      multiply:
        - {path: $.spec.template.spec.domain.cpu.sockets, default: "1"}
        - {path: $.spec.template.spec.domain.cpu.cores, default: "1"}
        - {path: $.spec.template.spec.domain.cpu.threads, default: "1"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-count-kubevirt
  labels: {kquota.dev/aggregate-to-count: "true"}
rules:
  - {apiGroups: [kubevirt.io], resources: [virtualmachines, virtualmachineinstances], verbs: [list, watch]}
