apiVersion: v1
kind: Pod
metadata: {name: on-a100, namespace: training}
spec:
  nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
  schedulerName: none
  containers:
    - name: on-a100
      image: registry.example/on-a100:1.0
      resources:
        limits: {nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Pod
metadata: {name: on-h100, namespace: training}
spec:
  nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
  schedulerName: none
  containers:
    - name: on-h100
      image: registry.example/on-h100:1.0
      resources:
        limits: {nvidia.com/gpu: "4"}
