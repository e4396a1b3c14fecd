# `kquota serve` sets rules, namespaceSelector, caBundle and a match condition, and adds further webhooks like these.
# All that is left out here, so that applying this again keeps it, and so that nothing is intercepted until a quota
# exists.
#
# Applying this over an earlier release's manifests clears the selector that those had, until a new replica sets it.
# The condition keeps the two namespaces exempt meanwhile.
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
    matchConditions:
      - name: not-exempt
        expression: "!(request.namespace in ['kube-system', '{{ .Release.Namespace }}'])"
  - name: update.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: {{ .Release.Namespace | quote }}, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    matchConditions:
      - name: not-exempt
        expression: "!(request.namespace in ['kube-system', '{{ .Release.Namespace }}'])"
---
# For Warn and Audit quotas, those with `failurePolicy: Ignore`, and `--warn-workloads`. `kquota serve` fills it in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota-fail-open
  {{- with .Values.webhookAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
