# Lets quotas count Secrets. kquota asks only for their metadata, but RBAC has no right narrower than reading them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-count-secrets
  labels: {kquota.dev/aggregate-to-count: "true"}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
