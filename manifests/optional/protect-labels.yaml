# Keeps tenants from changing the labels of a namespace that any ClusterQuota selects or shares by. To let someone, give
# them the verb `relabel` on that ClusterQuota. A cluster-admin has it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kquota-protect-labels
spec:
  # Otherwise no namespace could be changed or deleted once the ClusterQuota CRD has gone.
  failurePolicy: Ignore
  paramKind: {apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        # Labels can be changed through the subresources too.
        resources: [namespaces, namespaces/status, namespaces/finalize]
  variables:
    - name: keys
      expression: >-
        params.spec.namespaceSelector.?matchLabels.orValue({}).map(key, key)
        + params.spec.namespaceSelector.?matchExpressions.orValue([]).map(term, term.key)
        + (has(params.spec.shares) ? [params.spec.shares.by] : [])
    - name: changed
      expression: >-
        variables.keys.filter(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
  validations:
    - expression: >-
        size(variables.changed) == 0
        || authorizer.group('kquota.dev').resource('clusterquotas').name(params.metadata.name).check('relabel').allowed()
      messageExpression: >-
        'the label ' + variables.changed[0] + ' decides which quota a namespace uses; ask whoever manages ClusterQuotas'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kquota-protect-labels
spec:
  policyName: kquota-protect-labels
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
