# For `promtool test rules`. Each query has a range that ends between two samples, so that it holds 120 of them.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: hours are counted once, whichever replicas report them
    interval: 1m
    input_series:
      # 30 cores for two hours. One replica is replaced on the way.
      - series: 'kquota_namespace_used{pod="a", namespace="kquota-system", quota="retail", member="checkout", workload_namespace="cart", resource="requests.cpu"}'
        values: 30x120
      - series: 'kquota_namespace_used{pod="b", namespace="kquota-system", quota="retail", member="checkout", workload_namespace="cart", resource="requests.cpu"}'
        values: 30x50 stale
      # 60 cores for half an hour, in a namespace that is then deleted.
      - series: 'kquota_namespace_used{pod="a", namespace="kquota-system", quota="retail", member="checkout", workload_namespace="pay", resource="requests.cpu"}'
        values: _x10 60x29 stale
      # Without shares.
      - series: 'kquota_namespace_used{pod="a", namespace="kquota-system", quota="ml", workload_namespace="train", resource="requests.cpu"}'
        values: 15x120
    promql_expr_test:
      - expr: sum_over_time(namespace:kquota_resource_hours:1m[2h])
        eval_time: 2h30s
        exp_samples:
          - {labels: '{quota="retail", team="checkout", workload_namespace="cart", resource="requests.cpu"}', value: 60}
          - {labels: '{quota="retail", team="checkout", workload_namespace="pay", resource="requests.cpu"}', value: 30}
          - {labels: '{quota="ml", team="ml", workload_namespace="train", resource="requests.cpu"}', value: 30}
      - expr: sum_over_time(team:kquota_resource_hours:1m[2h])
        eval_time: 2h30s
        exp_samples:
          - {labels: '{quota="retail", team="checkout", resource="requests.cpu"}', value: 90}
          - {labels: '{quota="ml", team="ml", resource="requests.cpu"}', value: 30}
  - name: the hours of a Meter of cost an hour are the cost
    interval: 1m
    input_series:
      - series: 'kquota_namespace_used{pod="a", quota="retail", member="checkout", workload_namespace="cart", resource="meter/cost"}'
        values: 7.5x119 stale
      - series: 'kquota_namespace_used{pod="a", quota="retail", member="checkout", workload_namespace="cart", resource="requests.cpu"}'
        values: 30x119 stale
    promql_expr_test:
      - expr: sum_over_time(team:kquota_resource_hours:1m{resource="meter/cost"}[30d])
        eval_time: 3h
        exp_samples:
          - {labels: '{quota="retail", team="checkout", resource="meter/cost"}', value: 15}
