apiVersion: v2
name: kquota
description: Resource quota for Kubernetes that is never overrun and spans namespaces
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
