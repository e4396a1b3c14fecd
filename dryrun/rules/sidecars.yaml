# What service meshes add to pods. Both proxies are native sidecars by default, which is also the larger charge.

# From istio/istio: injection-template.yaml, the istiod chart's values.yaml, and pkg/kube/inject/inject.go.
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
  $if: ${choice != 'false' and namespaceChoice != 'disabled' and not spec.hostNetwork}
  uncounted:
  - >-
    ${'it sizes an Istio sidecar, which is not counted; add its Namespace to the input'
    if not isInjected and not namespace}
  initContainers:
  - $if: ${isInjected}
    name: istio-proxy
    restartPolicy: Always
    # One annotation puts all four of the mesh's values out of force.
    resources: ${own if own.requests or own.limits else values}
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
  - >-
    ${'the sidecar that linkerd.io/inject asks for is not counted; give its size in annotations or in a rule, or use
    --live --dry-run-pods' if isInjected and not isSized}
  - >-
    ${'it sizes a Linkerd sidecar, which is not counted; add its Namespace to the input'
    if not isInjected and not namespace}
