# Where docs/grants.md starts: a department of two teams, of which checkout is at its cap.
apiVersion: v1
kind: Namespace
metadata:
  name: checkout
  labels: {department: retail, team: checkout}
---
apiVersion: v1
kind: Namespace
metadata:
  name: catalog
  labels: {department: retail, team: catalog}
---
apiVersion: kquota.dev/v1alpha1
kind: ClusterQuota
metadata:
  name: retail
spec:
  namespaceSelector:
    matchLabels: {department: retail}
  hard: {requests.cpu: "10"}
  shares:
    by: team
    members:
      checkout: {floor: {requests.cpu: "4"}, hard: {requests.cpu: "6"}}
      catalog: {floor: {requests.cpu: "4"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: checkout}
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: none
      containers:
        - name: web
          image: registry.example/web:1.0
          resources:
            requests: {cpu: "1"}
