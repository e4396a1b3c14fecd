apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/kquota.dev.yaml
  - namespace.yaml
  - rbac.yaml
  - leads.yaml
  - waking.yaml
  - flow-control.yaml
  - server.yaml
  - webhook.yaml
