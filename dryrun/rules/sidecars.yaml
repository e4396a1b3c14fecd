# What service meshes add to pods. Both proxies are native sidecars by default, which is also the larger charge.

# From istio/istio: injection-template.yaml, the istiod chart's values.yaml, and pkg/kube/inject.
sidecar: Istio
marks:
- inject.istio.io/templates
- istio-injection
- istio.io/rev
- sidecar.istio.io/inject
- sidecar.istio.io/proxyCPU
- sidecar.istio.io/proxyCPULimit
- sidecar.istio.io/proxyMemory
- sidecar.istio.io/proxyMemoryLimit
values:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: "2", memory: 1Gi}
then:
  $let:
  - notes: ${metadata.annotations}
  - choice: ${metadata.labels['sidecar.istio.io/inject'] or notes['sidecar.istio.io/inject']}
  - namespaceChoice: ${namespace.labels['istio-injection']}
  - revision: ${namespace.labels['istio.io/rev'] or metadata.labels['istio.io/rev']}
  - own:
      requests:
        cpu: ${notes['sidecar.istio.io/proxyCPU']}
        memory: ${notes['sidecar.istio.io/proxyMemory']}
      limits:
        cpu: ${notes['sidecar.istio.io/proxyCPULimit']}
        memory: ${notes['sidecar.istio.io/proxyMemoryLimit']}
  - isInjected: ${choice == 'true' or namespaceChoice == 'enabled' or revision}
  # One annotation puts all four of the mesh's values out of force.
  - size: ${own if own.requests or own.limits else values}
  - template: ${notes['inject.istio.io/templates'] | default('sidecar')}
  # A gateway's pod is the proxy, with the size that it gives itself.
  - hasSidecar: ${isInjected and template != 'gateway'}
  - isNative: ${notes['sidecar.istio.io/nativeSidecar'] != 'false'}
  $if: ${choice != 'false' and namespaceChoice != 'disabled' and not spec.hostNetwork}
  merges: true
  initContainers:
  - $if: ${hasSidecar and notes['sidecar.istio.io/interceptionMode'] != 'NONE'}
    name: istio-init
    resources: ${size}
  - {$if: "${hasSidecar and isNative}", name: istio-proxy, restartPolicy: Always, resources: "${size}"}
  containers:
  - {$if: "${hasSidecar and not isNative}", name: istio-proxy, resources: "${size}"}
  uncounted:
  - $if: ${not isInjected and not namespace}
    message: it sizes an Istio sidecar, which is not counted
    cure: add its Namespace to the input
  - $if: ${hasSidecar and template != 'sidecar'}
    message: ${'what the Istio templates ' ~ template ~ ' add is not counted'}
    cure: use --live --dry-run-pods
---
# From linkerd/linkerd2: pkg/inject/report.go and pkg/k8s/labels.go. A default install gives the proxy no size.
sidecar: Linkerd
marks:
- config.linkerd.io/proxy-cpu-limit
- config.linkerd.io/proxy-cpu-request
- config.linkerd.io/proxy-memory-limit
- config.linkerd.io/proxy-memory-request
- linkerd.io/inject
values: {}
then:
  $let:
  - notes:
      $merge: ["${namespace.annotations}", "${metadata.annotations}"]
  - size:
      $merge:
      - ${values}
      - requests:
          cpu: ${notes['config.linkerd.io/proxy-cpu-request']}
          memory: ${notes['config.linkerd.io/proxy-memory-request']}
          ephemeral-storage: ${notes['config.linkerd.io/proxy-ephemeral-storage-request']}
        limits:
          cpu: ${notes['config.linkerd.io/proxy-cpu-limit']}
          memory: ${notes['config.linkerd.io/proxy-memory-limit']}
          ephemeral-storage: ${notes['config.linkerd.io/proxy-ephemeral-storage-limit']}
  - isSized: ${size.requests or size.limits}
  - isInjected: ${notes['linkerd.io/inject'] in ['enabled', 'ingress']}
  $if: ${notes['linkerd.io/inject'] != 'disabled' and not spec.hostNetwork}
  initContainers:
  - $if: ${isInjected and isSized}
    name: linkerd-proxy
    restartPolicy: Always
    resources: ${size}
  uncounted:
  - $if: ${isInjected and not isSized}
    message: the sidecar that linkerd.io/inject asks for is not counted
    cure: give its size in annotations or in a rule, or use --live --dry-run-pods
  - $if: ${not isInjected and not namespace}
    message: it sizes a Linkerd sidecar, which is not counted
    cure: add its Namespace to the input
