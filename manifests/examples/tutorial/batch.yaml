apiVersion: v1
kind: Pod
metadata: {name: batch}
spec:
  schedulerName: none
  containers:
    - name: batch
      image: registry.example/batch:1.0
      resources:
        requests: {cpu: "5"}
