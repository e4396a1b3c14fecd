# GPU memory, over whole GPUs and the MIG profiles of the A100 and the H100.
#
# With its `mixed` strategy, NVIDIA's device plugin offers each profile as nvidia.com/mig-<slices>g.<memory>gb. A profile
# that is not listed here costs nothing, so list all that your nodes offer. Set a whole GPU's memory to that of your model.
# Source: https://github.com/NVIDIA/k8s-device-plugin
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: gpu-memory
spec:
  weights:
    - {resource: requests.nvidia.com/gpu, amount: 80Gi}
    - {resource: requests.nvidia.com/mig-1g.5gb, amount: 5Gi}
    - {resource: requests.nvidia.com/mig-1g.5gb.me, amount: 5Gi}
    - {resource: requests.nvidia.com/mig-1g.10gb, amount: 10Gi}
    - {resource: requests.nvidia.com/mig-1g.10gb.me, amount: 10Gi}
    - {resource: requests.nvidia.com/mig-1g.20gb, amount: 20Gi}
    - {resource: requests.nvidia.com/mig-2g.10gb, amount: 10Gi}
    - {resource: requests.nvidia.com/mig-2g.20gb, amount: 20Gi}
    - {resource: requests.nvidia.com/mig-3g.20gb, amount: 20Gi}
    - {resource: requests.nvidia.com/mig-3g.40gb, amount: 40Gi}
    - {resource: requests.nvidia.com/mig-4g.20gb, amount: 20Gi}
    - {resource: requests.nvidia.com/mig-4g.40gb, amount: 40Gi}
    - {resource: requests.nvidia.com/mig-7g.40gb, amount: 40Gi}
    - {resource: requests.nvidia.com/mig-7g.80gb, amount: 80Gi}
