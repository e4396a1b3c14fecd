{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 9, count/pods: 20, requests.storage: 9Gi}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: default, annotations: {linkerd.io/inject: enabled, config.linkerd.io/proxy-cpu-request: 1m}}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: a}, spec: {instances: 2, storage: {size: 1Gi}, tablespaces: [{name: t, storage: {size: 1Gi}}]}}
---
{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: b, annotations: {argocd.argoproj.io/sync-wave: "1"}}, spec: {shards: 2, thanos: {}, containers: [{name: prometheus, resources: {limits: {cpu: 1}}}]}}
---
{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: c}, spec: {enableInTreeAutoscaling: true, headGroupSpec: {template: &t {spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}}, workerGroupSpecs: [{groupName: w, maxReplicas: 3, template: *t}]}}
---
{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: d, annotations: {argocd.argoproj.io/hook: PreSync}}, spec: {replicatedJobs: [{name: j, replicas: 2, template: {spec: {completions: 3, template: {spec: {containers: [{name: c}]}}}}}]}}
---
{apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, metadata: {name: e}, spec: {replicas: 2, template: {spec: {containers: [{name: c, resources: {limits: {cpu: 1}}}]}}}}
---
{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: f}, spec: {targetRef: {apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, name: e}, resourcePolicy: {containerPolicies: [{containerName: c, maxAllowed: {cpu: 3}}]}}}
