# `kquota serve` sets rules, namespaceSelector, caBundle and a match condition, and adds further webhooks like these.
# All that is left out here, so that applying this again keeps it, and so that nothing is intercepted until a quota
# exists.
#
# Applying this over an earlier release's manifests clears the selector that those had, until a new replica sets it.
# The condition keeps the two namespaces exempt meanwhile.
#
# The annotation keeps AKS from adding to the selectors, which would leave a quota's namespaces unintercepted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
  - name: create.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: kquota-system, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    matchConditions:
      - name: not-exempt
        expression: "!(request.namespace in ['kube-system', 'kquota-system'])"
  - name: update.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: kquota-system, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    matchConditions:
      - name: not-exempt
        expression: "!(request.namespace in ['kube-system', 'kquota-system'])"
---
# For Warn and Audit quotas, those with `failurePolicy: Ignore`, and `--warn-workloads`. `kquota serve` fills it in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota-fail-open
  annotations: {admissions.enforcer/disabled: "true"}
