# One team's GPUs: by model, by the way they are bought, and in all. A pod must fit each quota that it is charged to.
# See docs/node-pools.md.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: ml-h100
spec:
  namespaceSelector:
    matchLabels: {team: ml}
  nodePool:
    nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
    nodeTaints: [{key: h100, effect: NoSchedule}]
    unpinned: Deny
  hard:
    requests.nvidia.com/gpu: "8"
---
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: ml-a100
spec:
  namespaceSelector:
    matchLabels: {team: ml}
  nodePool:
    nodeLabels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
  hard:
    requests.nvidia.com/gpu: "32"
---
# Spot nodes have no quota of their own, so they get whatever the others leave.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: ml-on-demand
spec:
  namespaceSelector:
    matchLabels: {team: ml}
  nodePool:
    nodeLabels: {karpenter.sh/capacity-type: on-demand}
  hard:
    requests.nvidia.com/gpu: "12"
---
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: ml-gpus
spec:
  namespaceSelector:
    matchLabels: {team: ml}
  hard:
    requests.nvidia.com/gpu: "36"
