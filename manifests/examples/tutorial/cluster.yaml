# Where docs/tutorial.md starts: two teams with a ResourceQuota each, a preview, and a namespace for training.
apiVersion: v1
kind: Namespace
metadata: {name: cart}
---
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: Namespace
metadata: {name: pr-101}
---
apiVersion: v1
kind: Namespace
metadata: {name: training}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: cart}
spec:
  hard: {requests.cpu: "4"}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: compute, namespace: search}
spec:
  hard: {requests.cpu: "4"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: cart}
spec:
  replicas: 3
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
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer, namespace: search}
spec:
  replicas: 1
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      schedulerName: none
      containers:
        - name: indexer
          image: registry.example/indexer:1.0
          resources:
            requests: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: preview, namespace: pr-101}
spec:
  replicas: 3
  selector:
    matchLabels: {app: preview}
  template:
    metadata:
      labels: {app: preview}
    spec:
      schedulerName: none
      containers:
        - name: preview
          image: registry.example/preview:1.0
          resources:
            requests: {cpu: "1"}
