# Kinds that make no pods, claims, Services or Secrets in a namespace. They are named one by one, since a group of
# settings often has one kind that installs its operator. Without `kinds`, a rule is for the whole group.
---
group: argoproj.io
kinds: [AppProject, ClusterWorkflowTemplate, WorkflowTemplate]
---
group: authorization.openshift.io
kinds: [ClusterRole, ClusterRoleBinding, Role, RoleBinding, RoleBindingRestriction]
---
group: autoscaling.openshift.io
kinds: [ClusterAutoscaler, MachineAutoscaler]
---
group: backstage.io
kinds: [API, Component, Domain, Group, Location, Resource, System, User]
---
group: capsule.clastix.io
kinds: [CapsuleConfiguration, TenantOwner]
---
group: cert-manager.io
kinds: [CertificateRequest]
---
group: cilium.io
kinds: [CiliumBGPAdvertisement, CiliumBGPClusterConfig, CiliumBGPPeerConfig, CiliumCIDRGroup,
  CiliumClusterwideEnvoyConfig, CiliumClusterwideNetworkPolicy, CiliumEnvoyConfig, CiliumLoadBalancerIPPool,
  CiliumNetworkPolicy, CiliumNodeConfig]
---
group: cloud.google.com
kinds: [BackendConfig]
---
group: cluster.open-cluster-management.io
kinds: [ManagedClusterSet, ManagedClusterSetBinding, Placement]
---
group: config.openshift.io
kinds: [APIServer, Image, ImageDigestMirrorSet, ImageTagMirrorSet, OAuth, Project, Proxy, Scheduler]
---
group: configuration.konghq.com
kinds: [KongClusterPlugin, KongConsumer, KongConsumerGroup, KongIngress, KongPlugin, KongUpstreamPolicy, TCPIngress,
  UDPIngress]
---
group: console.openshift.io
kinds: [ConsoleCLIDownload, ConsoleExternalLogLink, ConsoleLink, ConsoleNotification, ConsolePlugin, ConsoleQuickStart,
  ConsoleSample, ConsoleYAMLSample]
---
group: constraints.gatekeeper.sh
---
group: crd.projectcalico.org
kinds: [BGPConfiguration, BGPPeer, FelixConfiguration, GlobalNetworkPolicy, GlobalNetworkSet, HostEndpoint, IPPool,
  NetworkPolicy, NetworkSet]
---
group: dashboard.opendatahub.io
kinds: [AcceleratorProfile]
---
group: elbv2.k8s.aws
kinds: [IngressClassParams, TargetGroupBinding]
---
group: extensions.istio.io
kinds: [WasmPlugin]
---
group: external-secrets.io
kinds: [ClusterPushSecret, ClusterSecretStore, PushSecret, SecretStore]
---
group: externaldns.k8s.io
kinds: [DNSEndpoint]
---
group: gateway.networking.k8s.io
kinds: [BackendTLSPolicy, GatewayClass, GRPCRoute, HTTPRoute, ReferenceGrant, TCPRoute, TLSRoute, UDPRoute]
---
group: generators.external-secrets.io
kinds: [ACRAccessToken, ClusterGenerator, ECRAuthorizationToken, Fake, GCRAccessToken, GithubAccessToken, Password,
  UUID, VaultDynamicSecret, Webhook]
---
group: getambassador.io
kinds: [AuthService, Filter, FilterPolicy, Listener, LogService, Mapping, Module, RateLimit, RateLimitService,
  TCPMapping, TLSContext, TracingService]
---
group: grafana.integreatly.org
kinds: [GrafanaAlertRuleGroup, GrafanaContactPoint, GrafanaDashboard, GrafanaDatasource, GrafanaFolder]
---
group: image.openshift.io
kinds: [Image, ImageStreamTag]
---
group: image.toolkit.fluxcd.io
kinds: [ImagePolicy, ImageRepository, ImageUpdateAutomation]
---
group: integreatly.org
kinds: [GrafanaDashboard, GrafanaDataSource, GrafanaNotificationChannel]
---
group: k8s.cni.cncf.io
kinds: [NetworkAttachmentDefinition]
---
group: k8s.nginx.org
kinds: [GlobalConfiguration, Policy, TransportServer, VirtualServer, VirtualServerRoute]
---
group: kafka.strimzi.io
kinds: [KafkaConnector, KafkaRebalance, KafkaTopic]
---
group: karpenter.k8s.aws
kinds: [EC2NodeClass]
---
group: karpenter.sh
kinds: [NodePool]
---
group: keda.sh
kinds: [ClusterTriggerAuthentication, TriggerAuthentication]
---
group: kueue.x-k8s.io
kinds: [AdmissionCheck, ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, Workload, WorkloadPriorityClass]
---
group: kyverno.io
kinds: [CleanupPolicy, ClusterCleanupPolicy, PolicyException]
---
group: linkerd.io
kinds: [ServiceProfile]
---
group: machine.openshift.io
kinds: [MachineHealthCheck, MachineSet]
---
group: machineconfiguration.openshift.io
kinds: [ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool]
---
group: metallb.io
kinds: [BFDProfile, BGPAdvertisement, BGPPeer, Community, IPAddressPool, L2Advertisement]
---
group: monitoring.coreos.com
kinds: [AlertmanagerConfig, PodMonitor, Probe, PrometheusRule, ScrapeConfig, ServiceMonitor]
---
group: monitoring.googleapis.com
kinds: [ClusterPodMonitoring, ClusterRules, PodMonitoring, Rules]
---
group: networking.gke.io
kinds: [FrontendConfig, GCPBackendPolicy, GCPGatewayPolicy, HealthCheckPolicy, ManagedCertificate]
---
group: networking.istio.io
kinds: [DestinationRule, EnvoyFilter, Gateway, ProxyConfig, ServiceEntry, Sidecar, VirtualService, WorkloadEntry,
  WorkloadGroup]
---
group: notification.toolkit.fluxcd.io
kinds: [Alert, Provider, Receiver]
---
group: opendatahub.io
kinds: [OdhDashboardConfig]
---
group: opentelemetry.io
kinds: [Instrumentation]
---
group: operator.victoriametrics.com
kinds: [VMNodeScrape, VMPodScrape, VMProbe, VMRule, VMServiceScrape, VMStaticScrape]
---
group: operators.coreos.com
kinds: [OperatorGroup]
---
group: policy.linkerd.io
kinds: [AuthorizationPolicy, EgressNetwork, HTTPLocalRateLimitPolicy, HTTPRoute, MeshTLSAuthentication,
  NetworkAuthentication, Server, ServerAuthorization]
---
group: postgresql.cnpg.io
kinds: [ClusterImageCatalog, Database, ImageCatalog, Publication, Subscription]
---
group: projectcalico.org
kinds: [BGPConfiguration, BGPPeer, FelixConfiguration, GlobalNetworkPolicy, GlobalNetworkSet, HostEndpoint, IPPool,
  NetworkPolicy, NetworkSet]
---
group: projectcontour.io
kinds: [ExtensionService, HTTPProxy, TLSCertificateDelegation]
---
group: route.openshift.io
kinds: [Route]
---
group: scheduling.volcano.sh
kinds: [PodGroup, Queue]
---
group: scheduling.x-k8s.io
kinds: [PodGroup]
---
group: secrets.hashicorp.com
kinds: [HCPAuth, SecretTransformation, VaultAuth, VaultAuthGlobal, VaultConnection]
---
group: security.istio.io
kinds: [AuthorizationPolicy, PeerAuthentication, RequestAuthentication]
---
group: security.openshift.io
kinds: [SecurityContextConstraints]
---
group: snapshot.storage.k8s.io
kinds: [VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent]
---
group: source.toolkit.fluxcd.io
kinds: [Bucket, GitRepository, HelmChart, HelmRepository, OCIRepository]
---
group: tekton.dev
kinds: [ClusterTask, Pipeline, StepAction, Task]
---
group: telemetry.istio.io
kinds: [Telemetry]
---
group: templates.gatekeeper.sh
kinds: [ConstraintTemplate]
---
group: traefik.containo.us
kinds: [IngressRoute, IngressRouteTCP, IngressRouteUDP, Middleware, MiddlewareTCP, ServersTransport, TLSOption,
  TLSStore, TraefikService]
---
group: traefik.io
kinds: [IngressRoute, IngressRouteTCP, IngressRouteUDP, Middleware, MiddlewareTCP, ServersTransport,
  ServersTransportTCP, TLSOption, TLSStore, TraefikService]
---
group: triggers.tekton.dev
kinds: [ClusterTriggerBinding, Trigger, TriggerBinding, TriggerTemplate]
---
group: user.openshift.io
kinds: [Group, Identity, User]
---
group: workspace.devfile.io
kinds: [DevWorkspaceTemplate]
