image:
  repository: kquota
  # Defaults to the chart's appVersion.
  tag: ""
# Such as: [{name: registry}]
imagePullSecrets: []
replicas: 2
nodeSelector: {}
tolerations: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# Also enforce v1/ResourceQuota. The in-tree plugin and controller must be off.
resourceQuotas: false
# Further kinds that quotas may count, such as: [{apiGroups: [""], resources: [secrets]}]
count: []

tls:
  # A kubernetes.io/tls Secret to serve, in place of kquota's own certificate.
  secretName: ""
  # A ConfigMap whose ca.crt signed the API server's client certificate.
  clientCAConfigMap: ""
# Such as cert-manager.io/inject-ca-from, which tls.secretName needs.
webhookAnnotations: {}

extraArgs: []
