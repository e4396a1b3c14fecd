# For `promtool test rules`. Two replicas report, as they do in a cluster.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: a healthy install raises nothing
    interval: 1m
    input_series:
      - {series: 'kquota_build_info{pod="a"}', values: 1x60}
      - {series: 'kquota_ready{pod="a"}', values: 1x60}
      - {series: 'kquota_ready{pod="b"}', values: 0x60}
      - {series: 'kquota_leader{pod="a"}', values: 1x60}
      - {series: 'kquota_leader{pod="b"}', values: 0x60}
      - {series: 'kquota_watch_state{kind="pods", state="Synced"}', values: 1x60}
      - {series: 'kquota_watch_state{kind="pods", state="Denied"}', values: 0x60}
      # No pod changes. One replica starts anew after half an hour.
      - {series: 'kquota_watch_staleness_seconds{pod="a", kind="pods"}', values: 0+60x60}
      - {series: 'kquota_watch_staleness_seconds{pod="b", kind="pods"}', values: 0+60x29 0+60x30}
      - {series: 'kquota_webhook_widened', values: 0x60}
      - {series: 'kquota_admission_decisions_total{result="delayed"}', values: 0+1x60}
      - {series: 'kquota_quota_used{quota="none", resource="pods"}', values: 1x60}
      - {series: 'kquota_quota_hard{quota="none", resource="pods"}', values: 0x60}
      - {series: 'kquota_quota_condition{quota="q", condition="Ready", status="True"}', values: 1x60}
      - {series: 'kquota_quota_condition{quota="q", condition="FloorsKept", status="True"}', values: 1x60}
      - {series: 'kquota_quota_condition{quota="q", condition="Exceeded", status="False"}', values: 1x60}
      # One refusal, and one create that is never stored.
      - {series: 'kquota_quota_violations_total{quota="q", enforcement="Deny"}', values: 0x4 1x55}
      - {series: 'kquota_quota_overdue{quota="q", resource="pods"}', values: 0x4 1 0x54}
      - {series: 'kquota_quota_violations_total{quota="trial", enforcement="Audit"}', values: 0+9x60}
      # A rollout that uses the surge for 20 minutes.
      - {series: 'kquota_workload_surging_since_seconds{quota="q", workload="Deployment/web"}', values: 0x20 stale}
      # Of 90 days 8 are left, and of one day 4 hours.
      - {series: 'kquota_certificate_start_timestamp_seconds{pod="a"}', values: -7084800x60}
      - {series: 'kquota_certificate_expiry_timestamp_seconds{pod="a"}', values: 691200x60}
      - {series: 'kquota_certificate_start_timestamp_seconds{pod="b"}', values: -72000x60}
      - {series: 'kquota_certificate_expiry_timestamp_seconds{pod="b"}', values: 14400x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: nothing is scraped
    promql_expr_test:
      - expr: &firing count by (alertname, quota, reason) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="KquotaDown"}', value: 1}]

  - name: sick replicas raise each alert once
    interval: 1m
    input_series:
      - {series: 'kquota_build_info{pod="a"}', values: 1x20}
      - {series: 'kquota_ready{pod="a"}', values: 0x20}
      - {series: 'kquota_ready{pod="b"}', values: 0x20}
      - {series: 'kquota_leader{pod="a"}', values: 0x20}
      - {series: 'kquota_watch_state{kind="pods", state="Denied"}', values: 1x20}
      - {series: 'kquota_watch_staleness_seconds{pod="a", kind="pods"}', values: 0+60x20}
      - {series: 'kquota_watch_staleness_seconds{pod="b", kind="pods"}', values: 4x20}
      - {series: 'kquota_webhook_widened', values: 1x20}
      - {series: 'kquota_admission_decisions_total{result="delayed"}', values: 0+30x20}
      # Only one replica still serves the old certificate, which has 6 days left.
      - {series: 'kquota_certificate_start_timestamp_seconds{pod="a"}', values: -7257600x20}
      - {series: 'kquota_certificate_expiry_timestamp_seconds{pod="a"}', values: 518400x20}
      - {series: 'kquota_certificate_start_timestamp_seconds{pod="b"}', values: 0x20}
      - {series: 'kquota_certificate_expiry_timestamp_seconds{pod="b"}', values: 7776000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KquotaNotReady"}', value: 1}
          - {labels: '{alertname="KquotaNoLeader"}', value: 1}
          - {labels: '{alertname="KquotaKindUnobserved"}', value: 1}
          - {labels: '{alertname="KquotaWatchStale"}', value: 1}
          - {labels: '{alertname="KquotaWebhookWidened"}', value: 1}
          - {labels: '{alertname="KquotaRequestsDelayed"}', value: 1}
          - {labels: '{alertname="KquotaCertificateExpiring"}', value: 1}

  - name: each troubled quota is named once
    interval: 1m
    input_series:
      - {series: 'kquota_build_info{pod="a"}', values: 1x40}
      - {series: 'kquota_quota_used{pod="a", quota="full", resource="pods"}', values: 19x40}
      - {series: 'kquota_quota_hard{pod="a", quota="full", resource="pods"}', values: 20x40}
      - {series: 'kquota_member_used{pod="a", quota="capped", member="search", resource="pods"}', values: 10x40}
      - {series: 'kquota_member_hard{pod="a", quota="capped", member="search", resource="pods"}', values: 10x40}
      - {series: 'kquota_member_used{pod="a", quota="capped", member="ads", resource="pods"}', values: 9x40}
      - {series: 'kquota_member_hard{pod="a", quota="capped", member="ads", resource="pods"}', values: 10x40}
      # A controller that has backed off tries every 17 minutes, on either replica.
      - {series: 'kquota_quota_violations_total{pod="a", quota="refusing", enforcement="Deny"}', values: 0 1x33 2x5}
      - {series: 'kquota_quota_violations_total{pod="b", quota="refusing", enforcement="Deny"}', values: 0x17 1x22}
      - {series: 'kquota_quota_overdue{pod="a", quota="held", resource="pods"}', values: 0x4 1 0x15 1 0x15 1 0}
      - {series: 'kquota_quota_overdue{pod="b", quota="held", resource="cpu"}', values: 0x4 8 0x15 8 0x15 8 0}
      - {series: 'kquota_quota_condition{pod="a", quota="short", condition="FloorsKept", status="False"}', values: 1x40}
      - {series: 'kquota_quota_condition{pod="b", quota="short", condition="FloorsKept", status="False"}', values: 1x40}
      - {series: 'kquota_quota_condition{quota="new", condition="Ready", status="False", reason="Forbidden"}', values: 1x40}
      - {series: 'kquota_workload_surging_since_seconds{pod="a", quota="paused", workload="Deployment/web"}', values: 60x40}
      - {series: 'kquota_workload_surging_since_seconds{pod="b", quota="paused", workload="Deployment/web"}', values: 61x40}
      - {series: 'kquota_grant_end_timestamp_seconds{quota="ending", grant="a"}', values: 86400x40}
      - {series: 'kquota_grant_in_use{quota="ending", grant="a"}', values: 1x40}
      - {series: 'kquota_grant_end_timestamp_seconds{quota="unused", grant="b"}', values: 86400x40}
      - {series: 'kquota_grant_in_use{quota="unused", grant="b"}', values: 0x40}
      - {series: 'kquota_grant_end_timestamp_seconds{quota="lasting", grant="c"}', values: 90000x40}
      - {series: 'kquota_grant_in_use{quota="lasting", grant="c"}', values: 1x40}
      - {series: 'kquota_grant_draining_since_seconds{quota="draining", grant="d"}', values: 60x40}
      - {series: 'kquota_grant_draining_since_seconds{quota="just-over", grant="e"}', values: 1200x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="KquotaNearlyFull", quota="full"}', value: 1}
          - {labels: '{alertname="KquotaNearlyFull", quota="capped"}', value: 1}
          - {labels: '{alertname="KquotaRefusing", quota="refusing"}', value: 1}
          - {labels: '{alertname="KquotaRoomOverdue", quota="held"}', value: 1}
          - {labels: '{alertname="KquotaFloorNotKept", quota="short"}', value: 1}
          - {labels: '{alertname="KquotaQuotaNotReady", quota="new", reason="Forbidden"}', value: 1}
          - {labels: '{alertname="KquotaSurgeHeld", quota="paused"}', value: 1}
          - {labels: '{alertname="KquotaGrantEnding", quota="ending"}', value: 1}
          - {labels: '{alertname="KquotaGrantDraining", quota="draining"}', value: 1}
