# The storage of CloudNativePG's clusters: each instance has a volume for its data, and may have one for its WAL and one
# for each tablespace. A cluster that is too large is refused as a whole, before any of its volumes is made.
#
# The data volume must have a `size`. Another volume that has its size only in a `pvcTemplate` costs nothing here.
# Source: https://github.com/cloudnative-pg/cloudnative-pg
apiVersion: kquota.dev/v1alpha1
kind: Meter
metadata:
  name: postgres-storage
spec:
  fields:
    - resource: clusters.postgresql.cnpg.io
      version: v1
      multiply:
        - {path: $.spec.storage.size}
        - {path: $.spec.instances, default: "1"}
    - resource: clusters.postgresql.cnpg.io
      version: v1
      multiply:
        - {path: $.spec.walStorage.size, default: "0"}
        - {path: $.spec.instances, default: "1"}
    - resource: clusters.postgresql.cnpg.io
      version: v1
      multiply:
        - {path: "$.spec.tablespaces[*].storage.size", default: "0"}
        - {path: $.spec.instances, default: "1"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kquota-count-cloudnative-pg
  labels: {kquota.dev/aggregate-to-count: "true"}
rules:
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [list, watch]}
