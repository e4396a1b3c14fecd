# The release for the weekend: ten pods in place of six.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: checkout}
spec:
  replicas: 10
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
