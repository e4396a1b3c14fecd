# These need kquota to be scraped, as by the ServiceMonitor. Without that, KquotaDown fires.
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
          annotations: {summary: "No replica is scraped. If none is up, nothing that a Deny quota limits can be created."}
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
          # In a quiet cluster every replica hears nothing, and rightly so.
          expr: >-
            max by (kind) (kquota_watch_staleness_seconds{kind="pods"}) > 300
            and min by (kind) (kquota_watch_staleness_seconds{kind="pods"}) < 60
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "A replica has heard nothing of pods for ten minutes, while another has."}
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
          expr: >-
            max by (kind, quota_namespace, quota, resource) (kquota_quota_used / (kquota_quota_hard > 0)) > 0.9
            or max by (kind, quota_namespace, quota, member, resource) (kquota_member_used / (kquota_member_hard > 0)) > 0.9
          for: 15m
          labels: {severity: info}
          annotations: {summary: "{{ with $labels.member }}{{ . }} in {{ end }}{{ $labels.quota }} has used over 90% of its {{ $labels.resource }}."}
        - alert: KquotaRefusing
          # A controller's tries grow to 17 minutes apart. A lone refusal leaves the window before `for` is over.
          expr: sum by (kind, quota_namespace, quota) (increase(kquota_quota_violations_total{enforcement="Deny"}[20m])) > 0
          for: 25m
          labels: {severity: info}
          annotations: {summary: "{{ $labels.quota }} keeps refusing requests; its Events say whose."}
        - alert: KquotaRoomOverdue
          # Overdue room is let go after 40 s, and taken again at the controller's next try.
          expr: max by (kind, quota_namespace, quota) (max_over_time(kquota_quota_overdue[20m])) > 0
          for: 25m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.quota }} keeps holding room for objects that are never stored; kquota status says whose."}
        - alert: KquotaSurgeHeld
          expr: time() - min by (quota, workload_namespace, workload) (kquota_workload_surging_since_seconds) > 1800
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.workload }} in {{ $labels.workload_namespace }} has held the surge of {{ $labels.quota }} for 30 minutes; its rollout is paused or broken."}
        - alert: KquotaGrantEnding
          expr: >-
            max by (quota, grant) (kquota_grant_end_timestamp_seconds) - time() < 86400
            and max by (quota, grant) (kquota_grant_in_use) == 1
          labels: {severity: warning}
          annotations: {summary: "The grant {{ $labels.grant }} ends within a day, and the usage of {{ $labels.quota }} does not fit without it."}
        - alert: KquotaGrantDraining
          expr: time() - min by (quota, grant) (kquota_grant_draining_since_seconds) > 1800
          labels: {severity: warning}
          annotations: {summary: "The grant {{ $labels.grant }} is over, and {{ $labels.quota }} has been above its limits for 30 minutes."}
        - alert: KquotaFloorNotKept
          expr: max by (quota) (kquota_quota_condition{condition="FloorsKept", status="False"}) == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.quota }} has too little free room for its members to reach their floors."}
        - alert: KquotaQuotaNotReady
          expr: max by (quota, reason) (kquota_quota_condition{condition="Ready", status="False"}) == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.quota }} is not counted or enforced in full: {{ $labels.reason }}."}
        - alert: KquotaCertificateExpiring
          # In the last week, or in the last tenth of a shorter life. kquota renews its own with a third left.
          expr: >-
            min(kquota_certificate_expiry_timestamp_seconds - time()
            < clamp_max((kquota_certificate_expiry_timestamp_seconds - kquota_certificate_start_timestamp_seconds) / 10, 7 * 86400))
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "The webhook's certificate has not been renewed. Once it expires, the API server cannot call kquota."}
