# List this file under rule_files in prometheus.yml. The thresholds are starting points.
groups:
  - name: weirgate
    rules:
      # A target that gave Weirgate's metrics in the last day is a gateway, whatever its job is called. The
      # second half is for service discovery, which takes dead targets off the list.
      - alert: WeirgateDown
        expr: |
          (up == 0 and on (job, instance) last_over_time(weirgate_degraded[1d]))
          or (
            group by (job) (last_over_time(weirgate_degraded[1d])) unless on (job) up
          )
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ or $labels.instance $labels.job }} is down"
          description: Prometheus cannot reach its metrics, so no other rule can fire for it.

      - alert: WeirgateCannotSave
        expr: rate(weirgate_state_write_failures_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its state folder"
          description: Its disk is full or failing. A restart now would lose what is not saved.

      - alert: WeirgateDatabaseAway
        expr: weirgate_database_away == 1 or weirgate_customers_known == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read its customers"
          description: Customers cannot be changed, and usage waits on this node's disk. Its log has the cause.

      - alert: WeirgateWebhooksFailing
        expr: sum by (job) (rate(weirgate_webhook_deliveries_total{outcome="failed"}[30m])) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A webhook keeps failing
          description: Events wait until it takes them. The dashboard has each one, with the cause.

      - alert: WeirgateDegraded
        expr: weirgate_degraded == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is deciding without Redis"
          description: Its outage policy is answering. Its log has the cause.

      - alert: WeirgateRedisErrors
        expr: sum without (kind) (rate(weirgate_redis_errors_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps failing to use Redis"
          description: The kind label of weirgate_redis_errors_total says how.

      - alert: WeirgateRedisSlow
        expr: histogram_quantile(0.99, rate(weirgate_redis_call_duration_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Redis answers {{ $labels.instance }} slowly"
          description: One call in 100 takes over 50 ms, which is half of the default timeout.

      - alert: WeirgateManyRefusals
        expr: |
          sum by (job, limit) (rate(weirgate_decisions_total{outcome="refused"}[5m]))
            / sum by (job, limit) (rate(weirgate_decisions_total[5m])) > 0.25
          and sum by (job, limit) (rate(weirgate_decisions_total{outcome="refused"}[5m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.limit }} refuses over a quarter of its requests"
          description: Either a client is flooding it, or the limit is too low.

      - alert: WeirgateGlobalLimitNearlySpent
        expr: min by (job, limit) (weirgate_global_fill_ratio) < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.limit }} has under a tenth left"
          description: When a global limit runs out, it refuses every caller.

      - alert: WeirgateLimitConflict
        expr: rate(weirgate_limit_conflicts_total[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} and another node define {{ $labels.limit }} differently"
          description: Neither definition holds. Give each its own name or prefix.

      # A proxy's own health checks name no client either, so a small share is no fault.
      - alert: WeirgateUnnamedClients
        expr: |
          sum by (job, header) (rate(weirgate_unnamed_clients_total[5m]))
            / on (job) group_left sum by (job) (rate(weirgate_requests_total[5m])) > 0.1
          and sum by (job, header) (rate(weirgate_unnamed_clients_total[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A trusted proxy of {{ $labels.job }} names no client"
          description: "Its clients count as one. Set addressHeader to {{ $labels.header }}, and have the proxy send that."

      - alert: WeirgateTableFull
        expr: rate(weirgate_keys_evicted_total[5m]) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The table of {{ $labels.limit }} is full on {{ $labels.instance }}"
          description: New callers may be charged for the usage of evicted keys. Raise maxKeys.

      - alert: WeirgateKeysOverflowing
        expr: rate(weirgate_key_overflows_total[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.limit }} has no room for new keys on {{ $labels.instance }}"
          description: Callers are refused because they cannot be told from evicted keys. Raise maxKeys.

      - alert: WeirgateUpstreamFailing
        expr: |
          (
            sum by (job, upstream) (rate(weirgate_upstream_responses_total{status="5xx"}[5m]))
            + sum by (job, upstream) (rate(weirgate_upstream_failures_total[5m]))
          ) / (
            sum by (job, upstream) (rate(weirgate_upstream_responses_total[5m]))
            + sum by (job, upstream) (rate(weirgate_upstream_failures_total[5m]))
          ) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.upstream }} fails over 5% of its requests"
          description: It answers 5xx, times out or cannot be reached.

      - alert: WeirgateUpstreamOverloaded
        expr: |
          sum by (job, limit, upstream) (
            rate(weirgate_fair_queue_waits_total{shadow="false",result!~"seated|left"}[5m])
          ) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.limit }} keeps turning requests away from {{ $labels.upstream }}"
          description: If one key has most of weirgate_fair_queue_key_share, it is flooding. Otherwise the upstream needs more capacity.

      - alert: WeirgateReloadFailed
        expr: weirgate_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not load its changed policy"
          description: It still runs the last good one, but would not start again. Its log has the errors.
