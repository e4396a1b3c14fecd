# Kinds that stand for manifests which are not in the input. Each names the command that prints those.

group: helm.toolkit.fluxcd.io
kinds: [HelmRelease]
then:
  uncounted:
  - message: the objects of its chart are not counted
    cure: check the output of helm template in its place
    namespace: ${spec.targetNamespace}
---
group: helm.cattle.io
kinds: [HelmChart]
then:
  uncounted:
  - message: the objects of its chart are not counted
    cure: check the output of helm template in its place
    namespace: ${spec.targetNamespace}
---
group: kustomize.toolkit.fluxcd.io
kinds: [Kustomization]
then:
  uncounted:
  - message: the objects that it applies are not counted
    cure: check the output of flux build kustomization in its place
    namespace: ${spec.targetNamespace or '*'}
---
group: argoproj.io
kinds: [Application]
then:
  uncounted:
  - message: the objects that it syncs are not counted
    cure: check the output of argocd app manifests in its place
    namespace: ${spec.destination.namespace or '*'}
---
group: argoproj.io
kinds: [ApplicationSet]
then:
  uncounted:
  - message: the objects of its Applications are not counted
    cure: check the output of argocd app manifests for each of them in its place
    namespace: "*"
---
group: operators.coreos.com
kinds: [Subscription]
then:
  uncounted:
  - message: the pods of the operator that it installs are not counted
    cure: check the Deployments in its ClusterServiceVersion, which opm render or oc get csv -o yaml prints, in its place
---
group: template.openshift.io
kinds: [Template]
then:
  uncounted:
  - message: its objects are not counted
    cure: "process it first, as in: oc process --local -f FILE | kquota check -"
    namespace: "*"
