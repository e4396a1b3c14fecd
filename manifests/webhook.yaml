# `kquota serve` sets rules, namespaceSelector, caBundle and a match condition, and adds further webhooks like these.
# All that is left out here, so that applying this again keeps it, and so that nothing is intercepted until a quota
# exists.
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
  - name: update.kquota.dev
    clientConfig:
      service: {name: kquota, namespace: kquota-system, port: 8443, path: /validate}
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
---
# For Warn and Audit quotas, those with `failurePolicy: Ignore`, and `--warn-workloads`. `kquota serve` fills it in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kquota-fail-open
  annotations: {admissions.enforcer/disabled: "true"}
