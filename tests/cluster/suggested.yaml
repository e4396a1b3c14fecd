# Sized by kquota suggest. Every figure is rounded up.
# In Audit mode these quotas refuse nothing. To enforce them, change each enforcement to Deny.
# Namespace default lacks the label department, so none of these quotas covers it.
# Namespace stray lacks the label department, so none of these quotas covers it.
# department=legal gets no quota, since nothing is requested in its namespaces: empty.
---
# Without this, Deny would refuse the pods that lack a request. They are charged nothing for it.
# A ResourceQuota then admits them too. Delete this once every container here has requests.
apiVersion: v1
kind: LimitRange
metadata:
  name: kquota-zero-requests
  namespace: tools
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: "0"}
---
# Namespace tools lacks the label team, so it belongs to the member (none).
# ResourceQuota cart/compute would still bind first: it allows cpu=4, where this quota would allow cpu=18500m; this quota has nothing in place of its pods=50; it is too small for its workloads, which need cpu=9500m to scale and roll out.
# ResourceQuota index/compute would still bind first: it allows requests.cpu=8, where this quota would allow requests.cpu=16.
# Deployment/web in namespace cart has a container without requests.memory.
# StatefulSet/db in namespace cart has a container without requests.memory.
# CronJob/nightly in namespace index has a container without requests.memory.
# Job/done in namespace index has a container without requests.memory.
# Pod/one in namespace index has a container without requests.memory.
# Deployment/bare in namespace tools has a container without requests.cpu and requests.memory.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: retail
  labels: {kquota.dev/suggested: "true"}
spec:
  enforcement: Audit
  namespaceSelector:
    matchLabels:
      department: retail
  hard:
    requests.cpu: "20"  # 1.25 in use + 3 for missing or larger pods + 2 for CronJobs + 4 for autoscalers + 5.75 more that ResourceQuotas allow, and 20% spare
    requests.storage: "24Gi"  # 10Gi in use + 10Gi for missing or larger pods, and 20% spare
  surge:
    requests.cpu: "6"  # 1.5 for all rollouts at once + 4.5 while old pods shut down
  shares:
    by: team
    members:
      checkout:  # cart
        floor:
          requests.cpu: "4"  # 1 in use + 3 for missing or larger pods
          requests.storage: "20Gi"  # 10Gi in use + 10Gi for missing or larger pods
      search:  # index
        floor:
          requests.cpu: "3"  # 0.25 in use + 2 for CronJobs
