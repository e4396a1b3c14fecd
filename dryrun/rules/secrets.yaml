# Kinds that become Secrets, and what is run to get those.

# From cert-manager/cert-manager: pkg/controller/certificates/keymanager and pkg/issuer/acme/http.
group: cert-manager.io
kinds: [Certificate]
then:
  $let:
  - issuer: ${spec.issuerRef}
  - reference: {apiVersion: cert-manager.io/v1, kind: "${issuer.kind or 'Issuer'}", name: "${issuer.name}"}
  - mayBeAcme: ${issuer.name and (issuer.group or 'cert-manager.io') == 'cert-manager.io'}
  objects:
  - {$if: "${spec.secretName}", apiVersion: v1, kind: Secret, metadata: {name: "${spec.secretName}"}}
  uncounted:
  - $if: ${issuer.name}
    message: there is no room for the Secret that holds its next private key while it is issued
    cure: leave room for one more Secret
    passing: [{apiVersion: v1, kind: Secret, metadata: {name: next-key}}]
  - $if: ${mayBeAcme}
    message: if its issuer uses HTTP-01, there is no room for the solver's pod, Service or Ingress
    cure: leave room for those, or add an issuer without HTTP-01 to the input
    unless: {$merge: ["${reference}", {rulesOut: http01}]}
    passing:
    - apiVersion: v1
      kind: Pod
      metadata: {name: solver}
      spec:
        containers:
        - name: acmesolver
          resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {cpu: 100m, memory: 64Mi}}
    - {apiVersion: v1, kind: Service, metadata: {name: solver}}
    - {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: solver}}
  - $if: ${mayBeAcme}
    message: if its issuer uses HTTP-01, there is no room for the solver's NodePort
    cure: add an issuer to the input whose solvers use DNS-01, or have serviceType ClusterIP
    unless: {$merge: ["${reference}", {rulesOut: nodePort}]}
    passing: [{apiVersion: v1, kind: Service, metadata: {name: solver}, spec: {type: NodePort, ports: [{port: 8089}]}}]
---
group: cert-manager.io
kinds: [Issuer, ClusterIssuer]
then:
  $let:
  - accountKey: ${spec.acme.privateKeySecretRef.name if kind == 'Issuer'}
  - http01: ${spec.acme.solvers | selectattr('http01', 'defined')}
  - nodePorts:
    - $each:
      - solver: ${http01}
      $if: ${(solver.http01.ingress or solver.http01.gatewayHTTPRoute).serviceType != 'ClusterIP'}
  rulesOut: ["${'http01' if not http01}", "${'nodePort' if not nodePorts}"]
  objects:
  - {$if: "${accountKey}", apiVersion: v1, kind: Secret, metadata: {name: "${accountKey}"}}
---
group: cert-manager.io
kinds: [ClusterIssuer]
scope: Cluster
values: {}
---
# From cert-manager/cert-manager: pkg/controller/certificate-shim.
group: networking.k8s.io
kinds: [Ingress]
marks: [cert-manager.io/issuer, cert-manager.io/cluster-issuer, kubernetes.io/tls-acme]
then:
  $let:
  - notes: ${metadata.annotations}
  - ofCluster: ${notes['cert-manager.io/cluster-issuer']}
  $if: ${ofCluster or notes['cert-manager.io/issuer'] or notes['kubernetes.io/tls-acme'] == 'true'}
  objects:
  - $each:
    - tls: ${spec.tls | selectattr('secretName')}
    apiVersion: cert-manager.io/v1
    kind: Certificate
    metadata: {name: "${tls.secretName}"}
    spec:
      secretName: ${tls.secretName}
      issuerRef:
        name: ${ofCluster or notes['cert-manager.io/issuer'] or '(default)'}
        kind: ${'ClusterIssuer' if ofCluster else notes['cert-manager.io/issuer-kind']}
        group: ${notes['cert-manager.io/issuer-group']}
---
group: trust.cert-manager.io
kinds: [Bundle]
scope: Cluster
then:
  uncounted:
  - message: the copies that it puts in each namespace are not counted
    resources: ["${'configmaps' if spec.target.configMap}", "${'secrets' if spec.target.secret}"]
---
group: external-secrets.io
kinds: [ExternalSecret]
then:
  objects:
  - $if: ${spec.target.creationPolicy not in ['Merge', 'None']}
    apiVersion: v1
    kind: Secret
    metadata: {name: "${spec.target.name or metadata.name}"}
---
group: external-secrets.io
kinds: [ClusterExternalSecret]
scope: Cluster
then:
  uncounted:
  - {message: the Secret that it puts in each namespace is not counted, resources: [secrets]}
---
group: bitnami.com
kinds: [SealedSecret]
then:
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: "${metadata.name}"}}
---
# From hashicorp/vault-secrets-operator: api/v1beta1/common.go.
group: secrets.hashicorp.com
kinds: [HCPVaultSecretsApp, VaultDynamicSecret, VaultPKISecret, VaultStaticSecret]
then:
  objects:
  - {$if: "${spec.destination.create}", apiVersion: v1, kind: Secret, metadata: {name: "${spec.destination.name}"}}
---
group: secrets-store.csi.x-k8s.io
kinds: [SecretProviderClass]
then:
  objects:
  - $each:
    - secret: ${spec.secretObjects}
    apiVersion: v1
    kind: Secret
    metadata: {name: "${secret.secretName}"}
---
# From strimzi/strimzi-kafka-operator: user-operator. With tls-external, the user brings a certificate.
group: kafka.strimzi.io
kinds: [KafkaUser]
then:
  objects:
  - $if: ${spec.authentication.type in ['tls', 'scram-sha-512']}
    apiVersion: v1
    kind: Secret
    metadata: {name: "${metadata.name}"}
---
group: objectbucket.io
kinds: [ObjectBucketClaim]
then:
  objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: "${metadata.name}"}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: "${metadata.name}"}}
---
# OpenShift's service CA answers this annotation.
group: ""
kinds: [Service]
marks: [service.beta.openshift.io/serving-cert-secret-name, service.alpha.openshift.io/serving-cert-secret-name]
then:
  $let:
  - beta: ${metadata.annotations['service.beta.openshift.io/serving-cert-secret-name']}
  - alpha: ${metadata.annotations['service.alpha.openshift.io/serving-cert-secret-name']}
  objects:
  - {$if: "${beta or alpha}", apiVersion: v1, kind: Secret, metadata: {name: "${beta or alpha}"}}
