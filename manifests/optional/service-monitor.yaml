# Has the Prometheus Operator scrape every replica. Add the labels that your Prometheus selects ServiceMonitors by.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kquota
  namespace: kquota-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kquota}
  endpoints:
    - port: ops
      interval: 30s
