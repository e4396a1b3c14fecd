# Labels and annotations, of a pod or of its namespace, that ask a webhook for a container. Unless a sidecar's rule has
# the mark, the pod is uncounted. Keys are matched in lower case, and * stands for any text.
injecting:
- "*inject*"
- "*enable*sidecar*"
- "*sidecar*enable*"
- admission.datadoghq.com/*-lib.*
- admission.datadoghq.com/enabled
- agent.datadoghq.com/sidecar
- akeyless/enabled
- appmesh.k8s.aws/virtualnode
- co.elastic.traces/agent
- dapr.io/enabled
- gke-*/volumes
- istio.io/rev
- openfeature.dev/enabled
- secrets-webhook.security.bank-vaults.io/*
- sidecar.*
- telegraf.influxdata.com/*
- vault.security.banzaicloud.io/*

# These match a pattern above, and add no container.
harmless:
- "*ca-bundle*"
- "*cabundle*"
- "*checksum*"
- "*skip*"
- "*/mutate"
- ad.datadoghq.com/*
- cert-manager.io/*
- co.elastic.logs*
- config.*linkerd.io/proxy-enable-native-sidecar
- config.openshift.io/*
- container.*.kubernetes.io/*
- elbv2.k8s.aws/pod-readiness-gate-inject
- fluentbit.io/*
- instrumentation.opentelemetry.io/inject-sdk
- sidecar.istio.io/*
- vault.hashicorp.com/agent-inject-*

# A mark with one of these values turns its injector off.
offValues: ["disabled", "false", "no", "off", "skip"]
