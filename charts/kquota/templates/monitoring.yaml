{{- if (.Values.serviceMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.union" (list "labels" .Values.serviceMonitor.labels .Values.commonLabels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
  endpoints:
    - port: ops
      interval: {{ .Values.serviceMonitor.interval | default "30s" }}
      {{- if not .Values.insecureMetrics }}
      scheme: https
      {{- with .Values.serviceMonitor.authorization }}
      authorization: {{ toJson . }}
      {{- else }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default (dict "insecureSkipVerify" true) | toJson }}
      {{- end }}
{{- end }}
{{- if (.Values.prometheusRule).enabled }}
{{- $files := list "files/alerts.yaml" }}
{{- if .Values.namespaceMetrics }}
{{- $files = append $files "files/resource-hours.yaml" }}
{{- end }}
{{- range $files }}
{{- $rule := $.Files.Get . | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $rule.metadata.name }}
  namespace: {{ $.Release.Namespace | quote }}
  {{ include "kquota.union" (list "labels" $.Values.prometheusRule.labels $.Values.commonLabels) }}
spec: {{ toYaml $rule.spec | nindent 2 }}
{{- end }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kquota-dashboard
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.union" (list "labels" .Values.dashboard.labels (dict "grafana_dashboard" "1") .Values.commonLabels) }}
data:
  kquota.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
