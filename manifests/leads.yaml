# Confines a ClusterQuota's leads, and says who may write its QuotaGrants. Whoever may `update` a ClusterQuota owns it.
# Whoever has `patch` and `lead` on it, and not `update`, leads it. recipes/lead.yaml has a role for that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kquota-leads
spec:
  failurePolicy: Fail
  # Server-side apply owns this as one value, so a default that is left out would be a conflict between two appliers.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [kquota.dev], apiVersions: ["*"], operations: [UPDATE], resources: [clusterquotas], scope: Cluster}
  matchConditions:
    - name: from-a-lead
      expression: >-
        authorizer.requestResource.check('lead').allowed() && !authorizer.requestResource.check('update').allowed()
  variables:
    # Each of these is a pair: the new value, and the old one.
    - name: metadata
      expression: "[dyn(object).metadata, dyn(oldObject).metadata]"
    - name: annotations
      expression: variables.metadata.map(it, it.?annotations.orValue({}))
    - name: spec
      expression: "[dyn(object).spec, dyn(oldObject).spec]"
    - name: shares
      expression: variables.spec.map(it, it.?shares.orValue({}))
  validations:
    # The fields that may change are named, so a field that is added later is the owner's.
    - expression: >-
        variables.spec.all(one, one.all(field,
        field == 'shares' || variables.spec.all(other, field in other && other[field] == one[field])))
        && variables.shares.all(one, one.all(field,
        field in ['members', 'default'] || variables.shares.all(other, field in other && other[field] == one[field])))
      message: a lead may change only spec.shares.members and spec.shares.default; ask the quota's owner
      reason: Forbidden
    # An owner reference that leads nowhere would get the quota deleted.
    - expression: >-
        variables.metadata.all(one, one.all(field,
        field in ['annotations', 'generation', 'managedFields']
        || variables.metadata.all(other, field in other && other[field] == one[field])))
        && variables.annotations.all(one, one.all(key,
        key == 'kubectl.kubernetes.io/last-applied-configuration'
        || variables.annotations.all(other, key in other && other[key] == one[key])))
      message: a lead may not change the quota's metadata; ask the quota's owner
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kquota-leads
spec:
  policyName: kquota-leads
  validationActions: [Deny]
---
# RBAC cannot limit the right to create a QuotaGrant to one quota. So the rights on that quota decide.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kquota-grants
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [kquota.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [quotagrants]
        scope: Cluster
  variables:
    - name: specs
      expression: "[dyn(object), dyn(oldObject)].filter(it, it != null).map(it, it.spec)"
    # The CRD lets nobody change it.
    - name: quota
      expression: string(variables.specs[0].quota)
    - name: mayUpdate
      expression: authorizer.group('kquota.dev').resource('clusterquotas').name(variables.quota).check('update').allowed()
    - name: mayPatch
      expression: authorizer.group('kquota.dev').resource('clusterquotas').name(variables.quota).check('patch').allowed()
    - name: mayLead
      expression: authorizer.group('kquota.dev').resource('clusterquotas').name(variables.quota).check('lead').allowed()
  validations:
    - expression: variables.mayUpdate || variables.mayPatch
      messageExpression: "'only an owner or a lead of ClusterQuota ' + variables.quota + ' may write its grants'"
      reason: Forbidden
    - expression: >-
        variables.mayUpdate || !variables.mayLead || variables.specs.all(it, size(it.?hard.orValue({})) == 0)
      message: a lead may not write a grant that adds to spec.hard; ask the quota's owner
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kquota-grants
spec:
  policyName: kquota-grants
  validationActions: [Deny]
