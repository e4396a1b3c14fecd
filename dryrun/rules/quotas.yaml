# Kinds that are quotas, or from which an operator makes some.

# From openshift/api: quota/v1/types.go.
group: quota.openshift.io
kinds: [ClusterResourceQuota]
scope: Cluster
then:
  quota:
    spec:
      namespaceSelector: ${spec.selector.labels | default({})}
      hard: ${spec.quota.hard | default({})}
      scopes: ${spec.quota.scopes}
      scopeSelector: ${spec.quota.scopeSelector}
    namespaceAnnotations: ${spec.selector.annotations}
    used: ${status.total.used}
    hardAt: [quota, hard]
---
# OpenShift's API server counts this name in an ordinary ResourceQuota.
group: image.openshift.io
kinds: [ImageStream]
then:
  uncounted:
  - message: it is not counted towards openshift.io/imagestreams
    cure: limit count/imagestreams.image.openshift.io in its place
    quotaNames: [openshift.io/imagestreams]
---
# From projectcapsule/capsule: api/v1beta2/tenant_types.go and pkg/api/resource_quota.go.
group: capsule.clastix.io
kinds: [Tenant]
scope: Cluster
understands: [resourceQuotas, limitRanges]
then:
  $let:
  - items: ${spec.resourceQuotas['items'] | default([])}
  - isForEach: ${spec.resourceQuotas.scope == 'Namespace'}
  quotas:
  - $each:
    - index: ${range(items | length)}
    $let:
    - hard: ${items[index].hard | default({})}
    spec:
      namespaceSelector: {matchLabels: {capsule.clastix.io/tenant: "${metadata.name}"}}
      hard: "${{} if isForEach else hard}"
      shares: {$if: "${isForEach}", default: {hard: "${hard}"}}
      scopes: ${items[index].scopes}
      scopeSelector: ${items[index].scopeSelector}
    hardAt: [resourceQuotas, items, "${'' ~ index}", hard]
  uncounted:
  - $if: ${spec.limitRanges['items']}
    message: the LimitRanges that it gives its namespaces are not applied
    cure: check against them with --live, and without the Tenant
    resources: [limitranges]
---
# From kubeflow/kubeflow: components/profile-controller. A Profile's namespace has its name.
group: kubeflow.org
kinds: [Profile]
scope: Cluster
understands: [resourceQuotaSpec]
then:
  quotas:
  - $if: ${spec.resourceQuotaSpec.hard}
    spec:
      namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "${metadata.name}"}}
      hard: ${spec.resourceQuotaSpec.hard}
      scopes: ${spec.resourceQuotaSpec.scopes}
      scopeSelector: ${spec.resourceQuotaSpec.scopeSelector}
    hardAt: [resourceQuotaSpec, hard]
---
# From kubernetes-sigs/hierarchical-namespaces: api/v1alpha2. HNC labels a namespace with each of its ancestors.
group: hnc.x-k8s.io
kinds: [HierarchicalResourceQuota]
then:
  $let:
  - label: ${metadata.namespace ~ '.tree.hnc.x-k8s.io/depth'}
  namespaces:
  - name: ${metadata.namespace}
    labels: "${{label: '0'}}"
  quotas:
  - spec:
      namespaceSelector: {matchExpressions: [{key: "${label}", operator: Exists}]}
      hard: ${spec.hard | default({})}
      scopeSelector: ${spec.scopeSelector}
    used: ${status.used}
    hardAt: [hard]
---
group: hnc.x-k8s.io
kinds: [SubnamespaceAnchor]
then:
  namespaces: [{name: "${metadata.name}", parent: "${metadata.namespace}"}]
---
group: hnc.x-k8s.io
kinds: [HierarchyConfiguration]
then:
  namespaces: [{name: "${metadata.namespace}", parent: "${spec.parent}"}]
---
group: ""
kinds: [Namespace]
marks: [hnc.x-k8s.io/subnamespace-of]
then:
  namespaces: [{name: "${metadata.name}", parent: "${metadata.annotations['hnc.x-k8s.io/subnamespace-of']}"}]
---
# From rancher/rancher: pkg/controllers/managementuser/resourcequota.
group: ""
kinds: [Namespace]
marks: [field.cattle.io/resourceQuota, field.cattle.io/containerDefaultResourceLimit]
then:
  $let:
  - limit: ${((metadata.annotations['field.cattle.io/resourceQuota'] or 'null') | fromjson).limit}
  - container: ${(metadata.annotations['field.cattle.io/containerDefaultResourceLimit'] or 'null') | fromjson}
  objects:
  - $if: ${limit}
    apiVersion: v1
    kind: ResourceQuota
    metadata: {name: rancher, namespace: "${metadata.name}"}
    spec:
      hard:
        $merge:
        - ${limit.extended}
        - configmaps: ${limit.configMaps}
          limits.cpu: ${limit.limitsCpu}
          limits.memory: ${limit.limitsMemory}
          persistentvolumeclaims: ${limit.persistentVolumeClaims}
          pods: ${limit.pods}
          replicationcontrollers: ${limit.replicationControllers}
          requests.cpu: ${limit.requestsCpu}
          requests.memory: ${limit.requestsMemory}
          requests.storage: ${limit.requestsStorage}
          secrets: ${limit.secrets}
          services: ${limit.services}
          services.loadbalancers: ${limit.servicesLoadBalancers}
          services.nodeports: ${limit.servicesNodePorts}
  - $if: ${container}
    apiVersion: v1
    kind: LimitRange
    metadata: {name: rancher, namespace: "${metadata.name}"}
    spec:
      limits:
      - type: Container
        default: {cpu: "${container.limitsCpu}", memory: "${container.limitsMemory}"}
        defaultRequest: {cpu: "${container.requestsCpu}", memory: "${container.requestsMemory}"}
---
# From kyverno/kyverno: api/kyverno/v1. A rule that only validates changes no charge.
group: kyverno.io
kinds: [ClusterPolicy, Policy]
then:
  $let:
  - rules: ${spec.rules | default([])}
  - namespace: ${'*' if kind == 'ClusterPolicy'}
  # Any other kind may make pods.
  - resources:
      ConfigMap: [configmaps]
      LimitRange: [limitranges]
      NetworkPolicy: [networkpolicies.networking.k8s.io]
      PodDisruptionBudget: [poddisruptionbudgets.policy]
      ResourceQuota: [resourcequotas]
      Role: [roles.rbac.authorization.k8s.io]
      RoleBinding: [rolebindings.rbac.authorization.k8s.io]
      Secret: [secrets]
      ServiceAccount: [serviceaccounts]
  uncounted:
  - $each:
    - rule: ${rules | selectattr('generate')}
    - made: ${rule.generate.foreach or [rule.generate]}
    message: ${'the ' ~ (made.kind or 'object') ~ ' that its rule ' ~ rule.name ~ ' generates is not counted'}
    cure: check the output of kyverno apply in its place
    namespace: ${namespace}
    # A list of kinds to clone may hold quotas.
    resources: ${resources[made.kind or 'ResourceQuota']}
  - $each:
    - rule: ${rules | selectattr('mutate')}
    $let:
    - patch: ${'' ~ rule.mutate}
    - isSized: ${'resources' in patch or 'replicas' in patch}
    - addsContainer: ${'ontainers/-' in patch or 'image:' in patch or '"image"' in patch or "'image'" in patch}
    $if: ${isSized or addsContainer}
    message: ${'what its rule ' ~ rule.name ~ ' does to the size or the number of pods is not counted'}
    cure: check the output of kyverno apply in its place
    namespace: ${namespace}
    resources: [pods]
---
group: kyverno.io
kinds: [ClusterPolicy]
scope: Cluster
values: {}
---
group: policies.kyverno.io
kinds: [GeneratingPolicy, NamespacedGeneratingPolicy]
then:
  uncounted:
  - message: what it generates is not counted, and may be a quota
    cure: check the output of kyverno apply in its place
    resources: [resourcequotas]
