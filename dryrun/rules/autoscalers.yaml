# Kinds that change other workloads.

# From kedacore/keda: apis/keda/v1alpha1/scaledobject_types.go.
group: keda.sh
kinds: [ScaledObject]
understands: [minReplicaCount, maxReplicaCount, idleReplicaCount, fallback, triggers, advanced]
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
# From kedacore/http-add-on: operator/apis/http/v1alpha1. It makes a ScaledObject with these bounds.
group: http.keda.sh
kinds: [HTTPScaledObject]
understands: [replicas]
then:
  alsoMakes: [horizontalpodautoscalers.autoscaling]
  scales:
  - target:
      apiVersion: ${spec.scaleTargetRef.apiVersion}
      kind: ${spec.scaleTargetRef.kind | default('Deployment')}
      name: ${spec.scaleTargetRef.name or spec.scaleTargetRef.deployment}
    min: ${spec.replicas.min | default(0)}
    max: ${spec.replicas.max | default(100)}
---
# From kubernetes/autoscaler: vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1/types.go and
# pkg/admission-controller/resource/pod/patch/resource_updates.go. A boost applies even with updateMode Off.
group: autoscaling.k8s.io
kinds: [VerticalPodAutoscaler]
understands: [resourcePolicy, startupBoost.cpu, updatePolicy]
then:
  $let:
  - policies: ${spec.resourcePolicy.containerPolicies | default([])}
  # Without quotes, YAML 1.1 reads Off as false.
  - modesOff: ["Off", false]
  - updates: ${spec.updatePolicy.updateMode not in modesOff}
  $if: ${updates or spec.startupBoost or policies | selectattr('startupBoost')}
  resizes:
  - target: ${spec.targetRef}
    containers:
    - $each:
      - policy: "${policies + [{'containerName': '*'}]}"
      $let:
      - isOn: ${policy.mode not in modesOff}
      - boost: ${(policy.startupBoost or spec.startupBoost).cpu if isOn}
      name: ${policy.containerName | default('')}
      resources: ${policy.controlledResources | default(['cpu', 'memory']) if updates and isOn else []}
      min: ${policy.minAllowed}
      max: ${policy.maxAllowed}
      keepsLimits: ${policy.controlledValues == 'RequestsOnly'}
      boost:
        $if: ${boost}
        factor: ${boost.factor if boost.type != 'Quantity'}
        quantity: ${boost.quantity if boost.type == 'Quantity'}
