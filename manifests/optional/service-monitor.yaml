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
      scheme: https
      # The token of Prometheus' own ServiceAccount, which needs the ClusterRole kquota-metrics-reader or its like.
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      # kquota's own certificate is self-signed, as kube-scheduler's is.
      tlsConfig: {insecureSkipVerify: true}
