# Creates hold their API Priority and Fairness seats while they wait for kquota. By default kquota's calls would share
# `workload-low` with every tenant's ServiceAccount, and queue behind the very creates that wait for them.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: kquota
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 200}
---
# Ledger writes are a flow of their own, so that fair queuing keeps kquota's lists and Events from delaying them.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kquota-ledgers
spec:
  priorityLevelConfiguration: {name: kquota}
  matchingPrecedence: 600
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: kquota, namespace: kquota-system}
      resourceRules:
        - {apiGroups: [kquota.dev], resources: [quotaledgers], verbs: ["*"], namespaces: [kquota-system]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: kquota
spec:
  priorityLevelConfiguration: {name: kquota}
  matchingPrecedence: 610
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: kquota, namespace: kquota-system}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
