apiVersion: v1
kind: ServiceAccount
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota
  {{ include "kquota.labels" . }}
rules:
  # The kinds that quotas count.
  - {apiGroups: [""], resources: [pods, services, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, watch]}
  {{- range .Values.count }}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list, watch]}
  {{- end }}
  # What decides which quotas apply, and what an object is charged.
  - {apiGroups: [""], resources: [namespaces, nodes, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [kquota.dev], resources: [clusterquotas, quotagrants, meters], verbs: [list, watch]}
  # How many pods each workload asks for, so that room is kept for no more than those.
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  # What kquota reports.
  - {apiGroups: [kquota.dev], resources: [clusterquotas/status, quotagrants/status], verbs: [patch]}
  - {apiGroups: [kquota.dev], resources: [appliedclusterquotas], verbs: [list, watch, create, patch, delete]}
  # Its own webhooks.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kquota, kquota-fail-open]
    verbs: [list, watch, patch]
  # Whether a scraper may read /metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
---
# Further kinds that kquota may count. To add one, create a ClusterRole with this label, or set `count`.
# No role of this install has the label. If one were deleted together with this role, Kubernetes' aggregation controller
# could create this role again, and Helm would then refuse to install over it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-count
  {{ include "kquota.labels" . }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {kquota.dev/aggregate-to-count: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota-count
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota-count}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
{{- if .Values.warnWorkloads }}
---
# What `--warn-workloads` reads, beside the pods, claims and nodes above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-warn
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  # A write to `scale` holds nothing but the number.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota-warn
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota-warn}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
# Whoever has `view`, `edit` or `admin` in a namespace may read the quotas that apply there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-tenant
  {{ include "kquota.union" (list "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") .Values.commonLabels) }}
rules:
  - {apiGroups: [kquota.dev], resources: [appliedclusterquotas], verbs: [get, list, watch]}
---
# Bind this to those who run `kquota status` or `kquota check --live` on every team's quotas.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-viewer
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [kquota.dev], resources: [clusterquotas, quotagrants, meters, quotaledgers], verbs: [get, list, watch]}
  # Shows whether kquota is running.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kquota], verbs: [get]}
  # Shows whether kquota may count the kinds that a new quota limits.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
# Bind this to a scraper that lacks the right already. Most installs of Prometheus have it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-metrics-reader
  {{ include "kquota.labels" . }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [kquota.dev], resources: [quotaledgers], verbs: [get, list, watch, create, patch, delete]}
  # RBAC cannot limit a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kquota], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [kquota-tls], verbs: [list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kquota}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
---
# The Events of a cluster-scoped object, such as a ClusterQuota, are kept in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kquota-events
  namespace: default
  {{ include "kquota.labels" . }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kquota-events
  namespace: default
  {{ include "kquota.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kquota-events}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: {{ .Release.Namespace | quote }}}
