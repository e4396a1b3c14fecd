# Kinds that change other workloads, or limit them.

# From kedacore/keda: apis/keda/v1alpha1/scaledobject_types.go.
group: keda.sh
kinds: [ScaledObject]
then:
  $let:
  - pausedAt: ${metadata.annotations['autoscaling.keda.sh/paused-replicas']}
  - most: ${[spec.maxReplicaCount | default(100), spec.fallback.replicas | default(0)] | max}
  - target:
      apiVersion: ${spec.scaleTargetRef.apiVersion}
      kind: ${spec.scaleTargetRef.kind | default('Deployment')}
      name: ${spec.scaleTargetRef.name}
  $if: ${pausedAt or metadata.annotations['autoscaling.keda.sh/paused'] != 'true'}
  objects:
  - $if: ${not pausedAt}
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata:
      name: ${spec.advanced.horizontalPodAutoscalerConfig.name or 'keda-hpa-' ~ metadata.name}
    spec: {scaleTargetRef: "${target}", maxReplicas: "${most}"}
  # KEDA itself scales from zero, which that autoscaler cannot.
  scales:
  - target: ${target}
    min: ${pausedAt | int if pausedAt else spec.minReplicaCount | default(0)}
    max: ${pausedAt | int if pausedAt else most}
---
# From kubernetes/autoscaler: vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1/types.go.
group: autoscaling.k8s.io
kinds: [VerticalPodAutoscaler]
then:
  $let:
  - policies: ${spec.resourcePolicy.containerPolicies | default([])}
  # Without quotes, YAML 1.1 reads Off as false.
  - modesOff: ["Off", false]
  $if: ${spec.updatePolicy.updateMode not in modesOff}
  resizes:
  - target: ${spec.targetRef}
    containers:
    - $each:
      - policy: ${policies}
      name: ${policy.containerName | default('')}
      resources: ${[] if policy.mode in modesOff else policy.controlledResources | default(['cpu', 'memory'])}
      min: ${policy.minAllowed}
      max: ${policy.maxAllowed}
      keepsLimits: ${policy.controlledValues == 'RequestsOnly'}
    - {name: "*", resources: [cpu, memory]}
---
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
