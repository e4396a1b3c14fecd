apiVersion: v1
kind: Namespace
metadata:
  name: kquota-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
