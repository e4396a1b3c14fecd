# Lets the group retail-leads divide the ClusterQuota retail. The policies in leads.yaml confine these rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-lead-retail
rules:
  # Never add `update`: that makes an owner.
  - {apiGroups: [kquota.dev], resources: [clusterquotas], resourceNames: [retail], verbs: [get, list, watch, patch, lead]}
  - {apiGroups: [kquota.dev], resources: [quotagrants], verbs: [get, list, watch, create, update, patch, delete]}
  # Shows whether kquota is running.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kquota], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota-lead-retail
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota-lead-retail}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: retail-leads}
