# `kquota serve` sets rules, namespaceSelector, caBundle and a match condition, and adds further webhooks like these.
# All that is left out here, so that applying this again keeps it, and so that nothing is intercepted until a quota
# exists.
#
# Applying this over an earlier release's manifests clears the selector that those had, until a new replica sets it.
# The condition keeps the two namespaces exempt meanwhile.
#
# The annotation keeps AKS from adding to the selectors, which would leave a quota's namespaces unintercepted.
{{- $aks := dict "admissions.enforcer/disabled" "true" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota
  {{ include "kquota.labels" . }}
  {{ include "kquota.union" (list "annotations" .Values.webhookAnnotations $aks) }}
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
  {{ include "kquota.labels" . }}
  {{ include "kquota.union" (list "annotations" .Values.webhookAnnotations $aks) }}
