# HAMi's fractional GPUs: memory in MiB, and compute in hundredths of a GPU.
#
# A container asks for nvidia.com/gpumem and nvidia.com/gpucores on each of its GPUs, so a quota on those names counts too
# little. A container that names neither is charged a whole GPU: set the default below to the memory of your model.
# HAMi also gives a whole GPU for a value of 0, which costs nothing here, so limit requests.nvidia.com/gpu as well.
# Init containers are added to the others, although those that end give their share back.
# Source: https://github.com/Project-HAMi/HAMi
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: hami-memory
spec:
  fields:
    - resource: pods
      version: v1
      each: $.spec.containers[*].resources.limits
      multiply:
        - {path: "$['nvidia.com/gpu']", default: "0"}
        - {path: "$['nvidia.com/gpumem']", default: "81920"}
    - resource: pods
      version: v1
      each: $.spec.initContainers[*].resources.limits
      multiply:
        - {path: "$['nvidia.com/gpu']", default: "0"}
        - {path: "$['nvidia.com/gpumem']", default: "81920"}
---
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: hami-cores
spec:
  fields:
    - resource: pods
      version: v1
      each: $.spec.containers[*].resources.limits
      multiply:
        - {path: "$['nvidia.com/gpu']", default: "0"}
        - {path: "$['nvidia.com/gpucores']", default: "100"}
    - resource: pods
      version: v1
      each: $.spec.initContainers[*].resources.limits
      multiply:
        - {path: "$['nvidia.com/gpu']", default: "0"}
        - {path: "$['nvidia.com/gpucores']", default: "100"}
