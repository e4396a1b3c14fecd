# Labels and annotations, of a pod or of its namespace, that ask a webhook for a container. Unless a sidecar's rule has
# the mark, the pod is uncounted. Keys are matched in lower case, and * stands for any text.
injecting:
- "*inject*"
- "*sidecar*"
- admission.datadoghq.com/*-lib.*
- admission.datadoghq.com/enabled
- akeyless/enabled
- appmesh.k8s.aws/virtualnode
- co.elastic.traces/agent
- dapr.io/enabled
- gke-*/volumes
- istio.io/rev
- telegraf.influxdata.com/*
- vault.security.banzaicloud.io/*

# These match a pattern above, and add no container.
harmless:
- "*ca-bundle*"
- "*cabundle*"
- "*checksum*"
- "*skip*"
- "*sidecar.istio.io/*"
- cert-manager.io/*
- config.*linkerd.io/proxy-enable-native-sidecar
- config.openshift.io/*
- elbv2.k8s.aws/pod-readiness-gate-inject
- vault.security.banzaicloud.io/mutate

# A mark with one of these values turns its injector off.
offValues: ["disabled", "false", "no", "off", "skip"]
