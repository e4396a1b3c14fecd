{{- if (.Values.networkPolicy).enabled }}
{{- if not .Values.networkPolicy.apiServerCIDRs }}
{{- fail "networkPolicy.apiServerCIDRs must list the ranges from which the API servers connect" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kquota
  namespace: {{ .Release.Namespace | quote }}
  {{ include "kquota.labels" . }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kquota}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range .Values.networkPolicy.apiServerCIDRs }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
        # With konnectivity, the API server's calls come from its agents. GKE labels them one way, and AKS the other.
        {{- range list "k8s-app" "app" }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: { {{- . }}: konnectivity-agent}
        {{- end }}
      ports:
        - port: webhook
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Values.networkPolicy.monitoringNamespace | default "monitoring" | quote }}
      ports:
        - port: ops
{{- end }}
