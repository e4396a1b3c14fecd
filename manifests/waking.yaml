# What `--wake-workloads` needs. A write to `status` cannot change a pod template, but it can change metadata. So the
# policy confines kquota to one condition of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kquota-wake
spec:
  failurePolicy: Fail
  # Server-side apply owns this as one value, so a default that is left out would be a conflict between two appliers.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [replicasets/status, statefulsets/status, daemonsets/status]
        scope: Namespaced
  matchConditions:
    - name: from-kquota
      expression: request.userInfo.username == 'system:serviceaccount:kquota-system:kquota'
  variables:
    - name: metadata
      expression: "[dyn(object).metadata, dyn(oldObject).metadata]"
    - name: status
      expression: "[dyn(object).status, dyn(oldObject).status]"
    - name: conditions
      expression: variables.status.map(it, it.?conditions.orValue([]).filter(c, c.type != 'WokenByKquota'))
  validations:
    - expression: >-
        variables.metadata.all(one, one.all(field,
        field == 'managedFields' || variables.metadata.all(other, field in other && other[field] == one[field])))
      message: kquota may not change a workload's metadata
      reason: Forbidden
    - expression: >-
        variables.conditions[0] == variables.conditions[1] && variables.status.all(one, one.all(field,
        field == 'conditions' || variables.status.all(other, field in other && other[field] == one[field])))
      message: kquota may change only the condition WokenByKquota in a workload's status
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kquota-wake
spec:
  policyName: kquota-wake
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-wake
rules:
  - {apiGroups: [apps], resources: [replicasets/status, statefulsets/status, daemonsets/status], verbs: [patch]}
  # A FailedCreate Event says what a refused pod needs.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kquota-wake
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kquota-wake}
subjects:
  - {kind: ServiceAccount, name: kquota, namespace: kquota-system}
