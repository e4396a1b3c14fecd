# What each namespace and team has used over time. These need `kquota serve --namespace-metrics`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kquota-resource-hours
  namespace: kquota-system
spec:
  groups:
    - name: kquota-resource-hours
      # Each sample stands for one minute, so a sum of samples is in hours. The 60 below must change with this.
      interval: 1m
      rules:
        - record: namespace:kquota_resource_hours:1m
          # Every replica reports the same usage. The team is the member, and without shares the quota.
          # `namespace` is left alone, since a Prometheus for many tenants sets it to that of the rule.
          expr: >-
            max by (quota, team, workload_namespace, resource) (
              label_replace(label_replace(kquota_namespace_used, "team", "$1", "quota", "(.+)"), "team", "$1", "member", "(.+)")
            ) / 60
        - record: team:kquota_resource_hours:1m
          expr: sum by (quota, team, resource) (namespace:kquota_resource_hours:1m)
