# Kinds that make no pods or claims in their namespace. Without `kinds`, a rule is for the whole group.
---
group: acme.cert-manager.io
---
group: cert-manager.io
---
group: trust.cert-manager.io
---
group: external-secrets.io
---
group: generators.external-secrets.io
---
group: secrets-store.csi.x-k8s.io
---
group: secrets.hashicorp.com
---
group: monitoring.coreos.com
kinds: [AlertmanagerConfig, PodMonitor, Probe, PrometheusRule, ScrapeConfig, ServiceMonitor]
---
group: monitoring.googleapis.com
kinds: [ClusterPodMonitoring, ClusterRules, PodMonitoring, Rules]
---
group: operator.victoriametrics.com
kinds: [VMNodeScrape, VMPodScrape, VMProbe, VMRule, VMServiceScrape, VMStaticScrape]
---
group: grafana.integreatly.org
kinds: [GrafanaAlertRuleGroup, GrafanaContactPoint, GrafanaDashboard, GrafanaDatasource, GrafanaFolder]
---
group: opentelemetry.io
kinds: [Instrumentation]
---
group: networking.istio.io
---
group: security.istio.io
---
group: telemetry.istio.io
---
group: extensions.istio.io
---
group: linkerd.io
---
group: policy.linkerd.io
---
group: gateway.networking.k8s.io
kinds: [BackendTLSPolicy, GatewayClass, GRPCRoute, HTTPRoute, ReferenceGrant, TCPRoute, TLSRoute, UDPRoute]
---
group: traefik.io
---
group: traefik.containo.us
---
group: configuration.konghq.com
---
group: k8s.nginx.org
---
group: getambassador.io
---
group: projectcontour.io
kinds: [ExtensionService, HTTPProxy, TLSCertificateDelegation]
---
group: cilium.io
---
group: projectcalico.org
---
group: crd.projectcalico.org
---
group: metallb.io
---
group: k8s.cni.cncf.io
---
group: externaldns.k8s.io
---
group: cloud.google.com
kinds: [BackendConfig]
---
group: networking.gke.io
---
group: elbv2.k8s.aws
---
group: keda.sh
kinds: [ClusterTriggerAuthentication, TriggerAuthentication]
---
group: argoproj.io
kinds: [AppProject]
---
group: kyverno.io
kinds: [ClusterPolicy, Policy, PolicyException]
---
group: constraints.gatekeeper.sh
---
group: templates.gatekeeper.sh
---
group: kafka.strimzi.io
kinds: [KafkaConnector, KafkaTopic, KafkaUser]
---
group: postgresql.cnpg.io
kinds: [ClusterImageCatalog, Database, ImageCatalog, Publication, Subscription]
---
group: snapshot.storage.k8s.io
---
group: source.toolkit.fluxcd.io
---
group: notification.toolkit.fluxcd.io
---
group: image.toolkit.fluxcd.io
---
group: kueue.x-k8s.io
kinds: [ClusterQueue, LocalQueue, ResourceFlavor, WorkloadPriorityClass]
---
group: route.openshift.io
---
group: image.openshift.io
---
group: security.openshift.io
---
group: console.openshift.io
---
group: authorization.openshift.io
