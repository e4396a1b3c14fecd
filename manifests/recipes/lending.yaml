# Lends idle floors, on nodes that have 8 CPUs in all. See "Lending idle room" in docs/shares.md.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: borrowed
value: -100
preemptionPolicy: Never
description: Runs on room that is kept for others, and is preempted when they need it.
---
# What is promised. It must fit on the nodes.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: research
spec:
  namespaceSelector:
    matchLabels: {department: research}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: NotIn, values: [borrowed]}
  hard: {requests.cpu: "8"}
  shares:
    by: team
    members:
      vision: {floor: {requests.cpu: "4"}}
      speech: {floor: {requests.cpu: "4"}}
---
# What may be borrowed, on the same nodes.
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: research-borrowed
spec:
  namespaceSelector:
    matchLabels: {department: research}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [borrowed]}
  hard: {requests.cpu: "8"}
