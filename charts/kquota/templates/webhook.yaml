# `kquota serve` sets rules, matchConditions and caBundle. They are left out here, so that applying this again keeps
# them, and so that nothing is intercepted until a quota exists.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota
  {{- with .Values.webhookAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  - name: create.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: {{ .Release.Namespace | quote }}, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
  - name: update.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: {{ .Release.Namespace | quote }}, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
