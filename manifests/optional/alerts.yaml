apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kquota
  namespace: kquota-system
spec:
  groups:
    - name: kquota
      rules:
        - alert: KquotaDown
          expr: absent(kquota_build_info)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica is up, so nothing that a Deny quota limits can be created."}
        - alert: KquotaNotReady
          expr: max(kquota_ready) == 0
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica is ready, so quotas are not enforced or their kinds cannot be created."}
        - alert: KquotaNoLeader
          expr: max(kquota_leader) == 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "No replica holds the Lease, so quota status is out of date."}
        - alert: KquotaKindUnobserved
          expr: max by (kind) (kquota_watch_state{state!="Synced"}) == 1
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.kind }} are not counted; see the Ready condition of the quota."}
        - alert: KquotaWatchStale
          expr: max by (kind) (kquota_watch_staleness_seconds{kind="pods"}) > 300
          labels: {severity: warning}
          annotations: {summary: "A replica has heard nothing of pods for five minutes."}
        - alert: KquotaRequestsDelayed
          expr: sum(rate(kquota_admission_decisions_total{result="delayed"}[5m])) > 0.1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "Requests keep getting 429."}
        - alert: KquotaWebhookWidened
          expr: max(kquota_webhook_widened) == 1
          for: 15m
          labels: {severity: info}
          annotations: {summary: "Namespaces that no quota covers depend on kquota; its log says why."}
        - alert: KquotaNearlyFull
          expr: max by (kind, quota_namespace, quota, resource) (kquota_quota_used / (kquota_quota_hard > 0)) > 0.9
          for: 15m
          labels: {severity: info}
          annotations: {summary: "{{ $labels.quota }} has used over 90% of its {{ $labels.resource }}."}
