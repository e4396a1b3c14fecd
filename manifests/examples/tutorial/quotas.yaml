# Previews: one quota for all, and a cap on each namespace.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: previews
spec:
  enforcement: Audit
  namespaceSelector:
    matchLabels: {purpose: preview}
  hard: {requests.cpu: "20"}
  surge: {requests.cpu: "2"}
  shares:
    default: {hard: {requests.cpu: "2"}}
---
# One model of GPU. Others are not limited.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: h100
spec:
  enforcement: Audit
  namespaceSelector:
    matchLabels: {department: research}
  nodePool:
    nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  hard: {requests.nvidia.com/gpu: "2"}
