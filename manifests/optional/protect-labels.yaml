# Keeps tenants from placing a namespace in a ClusterQuota, taking it out, or moving it to another member. To let someone,
# give them the verb `relabel` on that ClusterQuota. A cluster-admin has it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kquota-protect-labels
spec:
  # Otherwise no namespace could be created or changed once the ClusterQuota CRD has gone.
  failurePolicy: Ignore
  paramKind: {apiVersion: kquota.dev/v1alpha1, kind: ClusterQuota}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        # Labels can be changed through the subresources too.
        resources: [namespaces, namespaces/status, namespaces/finalize]
  variables:
    # Before and after. A new namespace is compared with one that has only the label of its name, so a quota that selects
    # every namespace stops nobody from creating one.
    - name: labels
      expression: >-
        [oldObject == null ? {'kubernetes.io/metadata.name': object.metadata.name} : oldObject.metadata.labels,
        object.metadata.labels]
    - name: selector
      expression: params.spec.namespaceSelector
    - name: selected
      expression: >-
        variables.labels.map(labels,
        variables.selector.?matchLabels.orValue({}).all(key, key in labels && labels[key] == variables.selector.matchLabels[key])
        && variables.selector.?matchExpressions.orValue([]).all(term, (term.operator in ['In', 'Exists'])
        == (term.key in labels && (term.operator in ['Exists', 'DoesNotExist'] || labels[term.key] in term.values))))
    - name: joins
      expression: "!variables.selected[0] && variables.selected[1]"
    - name: leaves
      expression: variables.selected[0] && !variables.selected[1] && oldObject != null
    - name: moves
      expression: >-
        variables.selected[1] && has(params.spec.shares)
        && variables.labels[0][?params.spec.shares.by] != variables.labels[1][?params.spec.shares.by]
  validations:
    - expression: >-
        !(variables.joins || variables.leaves || variables.moves)
        || authorizer.group('kquota.dev').resource('clusterquotas').name(params.metadata.name).check('relabel').allowed()
      messageExpression: >-
        'a label that decides which quota a namespace uses needs the verb relabel on ClusterQuota '
        + params.metadata.name + '; ask whoever manages ClusterQuotas'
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
