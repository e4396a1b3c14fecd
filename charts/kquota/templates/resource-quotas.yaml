{{- if .Values.resourceQuotas }}
# The rights that `kquota serve --resource-quotas` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-resource-quotas
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [""], resources: [resourcequotas/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota-resource-quotas
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota-resource-quotas}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
---
# For the probe that shows whether the in-tree controller is still running.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kquota-resource-quotas
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [""], resources: [resourcequotas], verbs: [create]}
  - {apiGroups: [""], resources: [resourcequotas], resourceNames: [kquota-in-tree-probe], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kquota-resource-quotas
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kquota-resource-quotas}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
