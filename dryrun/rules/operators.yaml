# Kinds that become pods or claims.

# From argoproj/argo-rollouts: pkg/apis/rollouts/v1alpha1/types.go and utils/replicaset/canary.go.
group: argoproj.io
kinds: [Rollout]
understands: [replicas, template, strategy.blueGreen.previewReplicaCount, strategy.blueGreen.prePromotionAnalysis,
  strategy.blueGreen.postPromotionAnalysis, strategy.canary.analysis, strategy.canary.steps.analysis,
  strategy.canary.steps.experiment, strategy.canary.steps.setCanaryScale, strategy.canary.trafficRouting]
then:
  $let:
  - canary: ${spec.strategy.canary}
  - preview: ${spec.strategy.blueGreen.previewReplicaCount}
  workloads:
  - like: Deployment
    revisions: replicasets.apps
    templateFrom: ${spec.workloadRef}
    # With a traffic router, maxSurge and maxUnavailable play no part.
    swaps: ${spec.strategy.blueGreen is defined or canary.trafficRouting is defined}
    canary:
      maxWeight: ${canary.trafficRouting.maxTrafficWeight}
      shrinksStable: ${canary.dynamicStableScale}
      minPods: ${canary.minPodsPerReplicaSet}
      steps:
      - {$if: "${preview}", scale: {replicas: "${preview}"}}
      - $each:
        - step: ${canary.steps}
        $if: ${step.setWeight is defined or step.setCanaryScale is defined}
        weight: ${step.setWeight}
        scale:
          $if: ${step.setCanaryScale is defined}
          replicas: ${step.setCanaryScale.replicas}
          weight: ${step.setCanaryScale.weight}
    spec:
      replicas: ${spec.replicas}
      revisionHistoryLimit: ${spec.revisionHistoryLimit}
      template: ${spec.template}
      strategy:
        rollingUpdate: {maxSurge: "${canary.maxSurge}", maxUnavailable: "${canary.maxUnavailable}"}
  uncounted:
  - ${'the pods of its experiments are not counted' if canary.steps | selectattr('experiment')}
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
understands: [instances, resources, storage, walStorage, tablespaces, ephemeralVolumeSource, ephemeralVolumesSizeLimit,
  minSyncReplicas, maxSyncReplicas, backup, bootstrap, managed, plugins, postgresql, projectedVolumeTemplate,
  serviceAccountTemplate]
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
          nodeSelector: ${spec.affinity.nodeSelector}
          tolerations: ${spec.affinity.tolerations}
          affinity: {nodeAffinity: "${spec.affinity.nodeAffinity}"}
          volumes:
          - {$if: "${spec.ephemeralVolumeSource}", name: scratch-data, ephemeral: "${spec.ephemeralVolumeSource}"}
          initContainers: [{name: bootstrap-controller, resources: "${spec.resources}"}]
          containers: [{name: postgres, image: "${spec.imageName}", resources: "${spec.resources}"}]
  alsoMakes: [services, secrets, configmaps, jobs.batch, serviceaccounts, poddisruptionbudgets.policy]
  uncounted:
  - ${'the sidecars of its plugins are not counted' if spec.plugins or spec.externalClusters | selectattr('plugin')}
---
# From prometheus-operator/prometheus-operator: pkg/prometheus/server/statefulset.go, pkg/alertmanager/statefulset.go
# and cmd/operator/main.go.
group: monitoring.coreos.com
kinds: [Prometheus, Alertmanager]
understands: [replicas, resources, storage, containers, initContainers, thanos, volumes, image, baseImage,
  alertmanagerConfiguration, externalLabels]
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
      updateStrategy: ${spec.updateStrategy}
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
          hostNetwork: ${spec.hostNetwork}
          nodeSelector: ${spec.nodeSelector}
          tolerations: ${spec.tolerations}
          affinity: ${spec.affinity}
          volumes:
            $merge:
            - - {$if: "${storage.ephemeral}", name: db, ephemeral: "${storage.ephemeral}"}
            - ${spec.volumes}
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
# From ray-project/kuberay: ray-operator/controllers/ray/common/pod.go, common/gcs_ft.go and utils/util.go.
group: ray.io
kinds: [RayCluster]
understands: [autoscalerOptions, gcsFaultToleranceOptions.storage, historyServerOptions.collectorOptions,
  headGroupSpec.template, headGroupSpec.rayStartParams, headGroupSpec.resources, workerGroupSpecs.template,
  workerGroupSpecs.rayStartParams, workerGroupSpecs.resources, workerGroupSpecs.replicas, workerGroupSpecs.minReplicas,
  workerGroupSpecs.maxReplicas]
values:
  autoscaler: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: 500m, memory: 512Mi}}
  collector: {requests: {cpu: 50m, memory: 64Mi}, limits: {cpu: 200m, memory: 256Mi}}
  gcsWaiter: {requests: {cpu: 200m, memory: 256Mi}, limits: {cpu: 200m, memory: 256Mi}}
  tlsWaiter: {requests: {cpu: 50m, memory: 64Mi}, limits: {cpu: 50m, memory: 64Mi}}
then:
  $let:
  - isAutoscaled: ${spec.enableInTreeAutoscaling}
  # Kueue resumes a suspended cluster that names a queue.
  - isQueued: ${spec.suspend and metadata.labels['kueue.x-k8s.io/queue-name']}
  - groups: ${spec.workerGroupSpecs | default([])}
  - gcs: ${spec.gcsFaultToleranceOptions}
  - collector: ${spec.historyServerOptions.collectorOptions}
  - onEveryPod:
      spec:
        initContainers:
        - {$if: "${spec.tlsOptions.enabled}", name: wait-for-tls, resources: "${values.tlsWaiter}"}
        containers:
        - $if: ${collector is defined}
          name: ray-history-collector
          resources: ${collector.resources | default(values.collector)}
  alsoMakes:
  - services
  - ${'secrets' if spec.authOptions or spec.tlsOptions}
  - ${'serviceaccounts' if isAutoscaled}
  - ${'ingresses.networking.k8s.io' if spec.headGroupSpec.enableIngress}
  objects:
  - $if: ${(gcs.backend == 'rocksdb' or gcs.storage is defined) and not gcs.storage.claimName}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: "${metadata.name ~ '-gcs-pvc'}", labels: {ray.io/cluster: "${metadata.name}"}}
    spec:
      storageClassName: ${gcs.storage.storageClassName}
      resources: {requests: {storage: "${gcs.storage.size | default('1Gi')}"}}
  workloads:
  - part: head
    like: ReplicaSet
    spec:
      replicas: ${0 if spec.suspend else 1}
      template:
        $merge:
        - ${spec.headGroupSpec.template}
        - ${onEveryPod}
        - metadata: {labels: "${spec.headGroupSpec.labels}"}
        - metadata:
            labels: {ray.io/cluster: "${metadata.name}", ray.io/node-type: head}
          spec:
            containers:
            - $if: ${isAutoscaled}
              name: autoscaler
              resources: ${spec.autoscalerOptions.resources | default(values.autoscaler)}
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
        - ${onEveryPod}
        - metadata: {labels: "${group.labels}"}
        - metadata:
            labels: {ray.io/cluster: "${metadata.name}", ray.io/node-type: worker, ray.io/group: "${group.groupName}"}
          spec:
            initContainers: [{name: wait-gcs-ready, resources: "${values.gcsWaiter}"}]
  scales:
  - $if: ${isQueued}
    target: {apiVersion: "${apiVersion}", kind: RayCluster, name: "${metadata.name ~ '/head'}"}
    min: 0
    max: 1
  - $each:
    - group: ${groups}
    $let:
    - fixed: ${[group.replicas | default(0), group.minReplicas | default(0)] | max}
    - most: ${group.maxReplicas | default(fixed) if isAutoscaled else fixed}
    $if: ${(isQueued or (isAutoscaled and not spec.suspend)) and not group.suspend}
    target:
      apiVersion: ${apiVersion}
      kind: RayCluster
      name: ${metadata.name ~ '/workers-' ~ group.groupName}
    min: 0
    max: ${[most * group.numOfHosts | default(1), 2147483647] | min}
  uncounted:
  - $each:
    - group: ${groups}
    $if: ${isAutoscaled and group.maxReplicas is not defined}
    message: ${'the workers that its autoscaler adds to ' ~ group.groupName ~ ' are not counted'}
    cure: set maxReplicas
---
# From kubernetes-sigs/jobset: api/jobset/v1alpha2/jobset_types.go and pkg/webhooks/jobset_webhook.go. Jobs that wait for
# others are counted beside them.
group: jobset.x-k8s.io
kinds: [JobSet]
understands: [replicatedJobs.replicas, replicatedJobs.template, volumeClaimPolicies]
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
      labels:
        $merge:
        - ${job.template.metadata.labels}
        - kueue.x-k8s.io/queue-name: ${metadata.labels['kueue.x-k8s.io/queue-name']}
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
  - $if: ${spec.volumeClaimPolicies}
    message: the claims of its volumeClaimPolicies are not counted
    resources: [persistentvolumeclaims]
---
# From openshift/api: apps/v1/types.go. Each deployment is carried out by a pod of its own.
group: apps.openshift.io
kinds: [DeploymentConfig]
understands: [replicas, template, triggers, strategy.resources, strategy.customParams, strategy.recreateParams,
  strategy.rollingParams]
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
# Its name would pass for a setting's.
group: nvidia.com
kinds: [ClusterPolicy]
scope: Cluster
then:
  uncounted: [the DaemonSets that its operator makes are not counted]
