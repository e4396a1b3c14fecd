# Kinds that become pods, claims or Secrets.

# From argoproj/argo-rollouts: pkg/apis/rollouts/v1alpha1/types.go and utils/replicaset/canary.go.
group: argoproj.io
kinds: [Rollout]
then:
  $let:
  - canary: ${spec.strategy.canary}
  # With a traffic router, maxSurge and maxUnavailable play no part.
  - isRouted: ${canary.trafficRouting is defined}
  workloads:
  - like: Deployment
    revisions: replicasets.apps
    templateFrom: ${spec.workloadRef}
    swaps: ${spec.strategy.blueGreen is defined or (isRouted and not canary.dynamicStableScale)}
    spec:
      replicas: ${spec.replicas}
      revisionHistoryLimit: ${spec.revisionHistoryLimit}
      template: ${spec.template}
      strategy:
        rollingUpdate:
          maxSurge: ${'100%' if isRouted else canary.maxSurge}
          maxUnavailable: ${0 if isRouted else canary.maxUnavailable}
  uncounted:
  - ${'the pods of its experiments are not counted' if canary.steps | selectattr('experiment')}
  - $let:
    - counts:
      - ${spec.strategy.blueGreen.previewReplicaCount | default(0)}
      - {$each: [step: "${canary.steps}"], $merge: ["${step.setCanaryScale.replicas}"]}
    $if: ${counts | max > spec.replicas | default(1)}
    $merge: [a canary or a preview with more pods than its replicas is not counted]
---
group: argoproj.io
kinds: [AnalysisTemplate, ClusterAnalysisTemplate]
then:
  uncounted:
  - ${'the Jobs that it runs are not counted' if spec.metrics | selectattr('provider.job')}
---
# From cloudnative-pg/cloudnative-pg: pkg/specs/pods.go and pkg/reconciler/persistentvolumeclaim. The Job that sets an
# instance up has the size of its pod, and ends before that starts.
group: postgresql.cnpg.io
kinds: [Cluster]
then:
  $let:
  - instances: ${spec.instances | default(1)}
  - labels:
      cnpg.io/cluster: ${metadata.name}
  - volumes:
    - {suffix: "", storage: "${spec.storage}"}
    - {suffix: -wal, storage: "${spec.walStorage}"}
    - $each:
      - tablespace: ${spec.tablespaces}
      suffix: ${'-tbs-' ~ tablespace.name}
      storage: ${tablespace.storage}
  objects:
  - $each:
    - serial: ${range(1, instances + 1)}
    - volume: ${volumes | selectattr('storage')}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: ${metadata.name ~ '-' ~ serial ~ volume.suffix}
      labels: ${labels}
    spec:
      $merge:
      - ${volume.storage.pvcTemplate}
      - storageClassName: ${volume.storage.storageClass}
        resources: {requests: {storage: "${volume.storage.size}"}}
  workloads:
  - like: StatefulSet
    spec:
      replicas: ${0 if metadata.annotations['cnpg.io/hibernation'] == 'on' else instances}
      template:
        metadata:
          $merge: ["${spec.inheritedMetadata}", {labels: "${labels}"}]
        spec:
          priorityClassName: ${spec.priorityClassName}
          volumes:
          - {$if: "${spec.ephemeralVolumeSource}", name: scratch-data, ephemeral: "${spec.ephemeralVolumeSource}"}
          initContainers: [{name: bootstrap-controller, resources: "${spec.resources}"}]
          containers: [{name: postgres, image: "${spec.imageName}", resources: "${spec.resources}"}]
  alsoMakes: [services, secrets, configmaps, jobs.batch, serviceaccounts, poddisruptionbudgets.policy]
  uncounted:
  - ${'the sidecars of its plugins are not counted' if spec.plugins}
---
# From prometheus-operator/prometheus-operator: pkg/prometheus/server/statefulset.go, pkg/alertmanager/statefulset.go
# and cmd/operator/main.go.
group: monitoring.coreos.com
kinds: [Prometheus, Alertmanager]
values:
  reloader:
    requests: {cpu: 10m, memory: 50Mi}
    limits: {cpu: 10m, memory: 50Mi}
then:
  $let:
  - app: ${'prometheus' if kind == 'Prometheus' else 'alertmanager'}
  - name: ${app ~ '-' ~ metadata.name}
  - storage: ${spec.storage}
  - resources:
      $merge:
      - requests: {memory: "${'200Mi' if app == 'alertmanager'}"}
      - ${spec.resources}
  alsoMakes: [services, secrets, configmaps]
  objects:
  - $each:
    - shard: ${range([spec.shards | default(1), 1] | max)}
    apiVersion: apps/v1
    kind: StatefulSet
    metadata:
      name: ${name ~ '-shard-' ~ shard if shard else name}
    spec:
      replicas: ${spec.replicas}
      podManagementPolicy: ${spec.podManagementPolicy | default('Parallel')}
      volumeClaimTemplates:
      - $if: ${storage.volumeClaimTemplate and storage.emptyDir is not defined and not storage.ephemeral}
        metadata:
          name: ${storage.volumeClaimTemplate.metadata.name | default(name ~ '-db')}
          labels: ${storage.volumeClaimTemplate.metadata.labels}
        spec: ${storage.volumeClaimTemplate.spec}
      template:
        metadata:
          annotations: ${spec.podMetadata.annotations}
          labels:
            $merge:
            - ${spec.podMetadata.labels}
            - app.kubernetes.io/name: ${app}
              app.kubernetes.io/instance: ${metadata.name}
              app.kubernetes.io/managed-by: prometheus-operator
        spec:
          priorityClassName: ${spec.priorityClassName}
          volumes:
          - {$if: "${storage.ephemeral}", name: db, ephemeral: "${storage.ephemeral}"}
          initContainers:
            $merge:
            - - {name: init-config-reloader, resources: "${values.reloader}"}
            - ${spec.initContainers}
          containers:
            $merge:
            - - {name: "${app}", image: "${spec.image}", resources: "${resources}"}
              - {name: config-reloader, resources: "${values.reloader}"}
              - {$if: "${spec.thanos is defined}", name: thanos-sidecar, resources: "${spec.thanos.resources}"}
            - ${spec.containers}
---
# From ray-project/kuberay: ray-operator/controllers/ray/common/pod.go and utils/util.go.
group: ray.io
kinds: [RayCluster]
then:
  $let:
  - isAutoscaled: ${spec.enableInTreeAutoscaling}
  - groups: ${spec.workerGroupSpecs | default([])}
  - autoscaler: {cpu: 500m, memory: 512Mi}
  - waiter: {cpu: 200m, memory: 256Mi}
  alsoMakes: [services]
  workloads:
  - part: head
    like: ReplicaSet
    spec:
      replicas: ${0 if spec.suspend else 1}
      template:
        $merge:
        - ${spec.headGroupSpec.template}
        - metadata:
            labels: {ray.io/cluster: "${metadata.name}", ray.io/node-type: head}
          spec:
            containers:
            - $if: ${isAutoscaled}
              name: autoscaler
              resources: "${spec.autoscalerOptions.resources | default({'requests': autoscaler, 'limits': autoscaler})}"
  - $each:
    - group: ${groups}
    $let:
    - atLeast: ${[group.replicas | default(0), group.minReplicas | default(0)] | max}
    - replicas: ${[atLeast, group.maxReplicas | default(atLeast)] | min}
    part: ${'workers-' ~ group.groupName}
    like: ReplicaSet
    spec:
      replicas: ${0 if spec.suspend or group.suspend else replicas * group.numOfHosts | default(1)}
      template:
        $merge:
        - ${group.template}
        - metadata:
            labels: {ray.io/cluster: "${metadata.name}", ray.io/node-type: worker, ray.io/group: "${group.groupName}"}
          spec:
            initContainers:
            - {name: wait-gcs-ready, resources: {requests: "${waiter}", limits: "${waiter}"}}
  scales:
  - $each:
    - group: ${groups | selectattr('maxReplicas')}
    $if: ${isAutoscaled and not spec.suspend and not group.suspend}
    target:
      apiVersion: ${apiVersion}
      kind: RayCluster
      name: ${metadata.name ~ '/workers-' ~ group.groupName}
    min: 0
    max: ${[group.maxReplicas * group.numOfHosts | default(1), 2147483647] | min}
  uncounted:
  - $each:
    - group: ${groups}
    $if: ${isAutoscaled and group.maxReplicas is not defined}
    $merge: ["${'the workers that its autoscaler adds to ' ~ group.groupName ~ ' are not counted; set maxReplicas'}"]
---
# From kubernetes-sigs/jobset: api/jobset/v1alpha2/jobset_types.go and pkg/webhooks/jobset_webhook.go. Jobs that wait for
# others are counted beside them.
group: jobset.x-k8s.io
kinds: [JobSet]
then:
  alsoMakes: [services]
  objects:
  - $each:
    - job: ${spec.replicatedJobs}
    - index: ${range(job.replicas | default(1))}
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: ${metadata.name ~ '-' ~ job.name ~ '-' ~ index}
      labels: ${job.template.metadata.labels}
    spec:
      $merge:
      - completionMode: Indexed
        template: {spec: {restartPolicy: OnFailure}}
      - ${job.template.spec}
      - suspend: ${spec.suspend}
        template:
          metadata:
            labels:
              jobset.sigs.k8s.io/jobset-name: ${metadata.name}
              jobset.sigs.k8s.io/replicatedjob-name: ${job.name}
    status:
      $if: ${status.terminalState}
      conditions: [{type: Complete, status: "True"}]
  uncounted:
  - ${'the claims of its volumeClaimPolicies are not counted' if spec.volumeClaimPolicies}
---
# From openshift/api: apps/v1/types.go. Each deployment is carried out by a pod of its own.
group: apps.openshift.io
kinds: [DeploymentConfig]
then:
  $let:
  - strategy: ${spec.strategy}
  - steps: ${strategy.recreateParams if strategy.type == 'Recreate' else strategy.rollingParams}
  workloads:
  - like: Deployment
    revisions: replicationcontrollers
    spec:
      replicas: ${spec.replicas | default(1)}
      revisionHistoryLimit: ${spec.revisionHistoryLimit}
      template: ${spec.template}
      strategy:
        type: ${'Recreate' if strategy.type == 'Recreate'}
        rollingUpdate: {maxSurge: "${steps.maxSurge}", maxUnavailable: "${steps.maxUnavailable}"}
  - part: deploy
    like: Job
    temporary: true
    spec:
      template:
        metadata:
          labels:
            $merge: ["${strategy.labels}", {openshift.io/deployer-pod.type: deploy}]
        spec:
          restartPolicy: Never
          activeDeadlineSeconds: ${strategy.activeDeadlineSeconds | default(21600)}
          containers: [{name: deployment, resources: "${strategy.resources}"}]
  uncounted:
  - ${'the pods of its lifecycle hooks are not counted' if steps.pre or steps.mid or steps.post}
---
group: template.openshift.io
kinds: [Template]
then:
  uncounted:
  - "its objects are not counted; process it first, as in: oc process --local -f FILE | kquota check -"
---
# Its name would pass for a setting's.
group: nvidia.com
kinds: [ClusterPolicy]
then:
  uncounted: [the DaemonSets that its operator makes are not counted]
---
group: cert-manager.io
kinds: [Certificate]
then:
  objects:
  - {$if: "${spec.secretName}", apiVersion: v1, kind: Secret, metadata: {name: "${spec.secretName}"}}
---
group: external-secrets.io
kinds: [ExternalSecret]
then:
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: "${spec.target.name or metadata.name}"}}
---
group: bitnami.com
kinds: [SealedSecret]
then:
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: "${metadata.name}"}}
