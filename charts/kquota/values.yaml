image:
  repository: kquota
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:..., in place of the tag.
  digest: ""
  pullPolicy: ""
# Such as: [{name: registry}]
imagePullSecrets: []
replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# Never intercepted, beside kube-system and kquota's own. List what kquota's pods need in order to start, such as the
# namespace of your CNI: [calico-system]
exemptNamespaces: []
# Warn whoever applies a workload whose pods will not fit. It refuses nothing.
warnWorkloads: true
# Have a refused workload try again as soon as its pod would fit.
wakeWorkloads: true
# Also enforce v1/ResourceQuota. The in-tree plugin and controller must be off.
resourceQuotas: false
# Further kinds that quotas may count, such as: [{apiGroups: [""], resources: [secrets]}]
count: []
extraArgs: []
extraEnv: []

# The pods' ports. The Service's stay 8443 and 8080. Private GKE lets the API server reach 10250.
webhookPort: 8443
opsPort: 8080
# For an API server that cannot reach pods' addresses, as on EKS with an overlay network. Both ports must then be free
# on the nodes.
hostNetwork: false

tls:
  # A kubernetes.io/tls Secret to serve, in place of kquota's own certificate.
  secretName: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate.
  clientCAConfigMap: ""
# Such as cert-manager.io/inject-ca-from, which tls.secretName needs.
webhookAnnotations: {}

# Lets only the API servers reach the webhook, and only one namespace reach the metrics.
networkPolicy:
  enabled: false
  # The ranges from which the API servers connect. Add the nodes' if konnectivity agents use the host's network.
  apiServerCIDRs: []
  monitoringNamespace: monitoring

nodeSelector: {}
tolerations: []
affinity: {}
# In place of the chart's own, which spread the replicas over nodes and zones.
topologySpreadConstraints: []
# An existing class, in place of system-cluster-critical.
priorityClassName: ""

# Laid over the chart's own, which meet the `restricted` Pod Security Standard and name no user.
podSecurityContext: {}
securityContext: {}

# For every object but the CRDs.
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
serviceAnnotations: {}

# Report usage by namespace. With prometheusRule, also record resource-hours.
namespaceMetrics: false
# Serve every team's figures in plain HTTP and to anyone, for a scraper that has no token.
insecureMetrics: false
# These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # A token in a Secret, such as {credentials: {name: scraper, key: token}}, in place of Prometheus' own.
  authorization: {}
  # How Prometheus verifies the certificate of tls.secretName. kquota's own is self-signed, and is not verified.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar, with the label grafana_dashboard.
dashboard:
  enabled: false
  labels: {}
