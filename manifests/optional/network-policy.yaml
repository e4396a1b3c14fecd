# kquota refuses connections from tenants' pods by their addresses. This policy also stops what gets past that check.
# Set the range from which your API servers connect, and the namespace of your Prometheus, before you apply it. Add the
# nodes' range if konnectivity agents use the host's network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kquota
  namespace: kquota-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: kquota}
  policyTypes: [Ingress]
  ingress:
    - from:
        - ipBlock: {cidr: 192.0.2.0/28}
        # With konnectivity, the API server's calls come from its agents. GKE labels them one way, and AKS the other.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: konnectivity-agent}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {app: konnectivity-agent}
      ports:
        - port: webhook
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: ops
