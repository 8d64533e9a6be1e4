# promtool test rules alerts.test.yml
# Each case has one subject that must alert, and others that must not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="edge",instance="a"}', values: 1x14 0x15 }
      - { series: 'weirgate_degraded{job="edge",instance="a"}', values: 0x14 stale }
      - { series: 'up{job="edge",instance="restarted"}', values: 1x18 0 0 1x9 }
      - { series: 'weirgate_degraded{job="edge",instance="restarted"}', values: 0x18 stale _ 0x9 }
      - { series: 'up{job="edge",instance="scaled-down"}', values: 1x9 stale }
      - { series: 'weirgate_degraded{job="edge",instance="scaled-down"}', values: 0x9 stale }
      - { series: 'up{job="pods",instance="last"}', values: 1x14 stale }
      - { series: 'weirgate_degraded{job="pods",instance="last"}', values: 0x14 stale }
      - { series: 'up{job="database",instance="other"}', values: 0x30 }
    alert_rule_test:
      - alertname: WeirgateDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, job: edge, instance: a }
            exp_annotations:
              summary: a is down
              description: Prometheus cannot reach its metrics, so no other rule can fire for it.
          - exp_labels: { severity: critical, job: pods }
            exp_annotations:
              summary: pods is down
              description: Prometheus cannot reach its metrics, so no other rule can fire for it.

  - interval: 1m
    input_series:
      - { series: 'weirgate_state_write_failures_total{instance="a"}', values: 0x14 12+12x15 }
      - { series: 'weirgate_state_write_failures_total{instance="b"}', values: 0x18 1x11 }
    alert_rule_test:
      - alertname: WeirgateCannotSave
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot write to its state folder
              description: Its disk is full or failing. A restart now would lose what is not saved.

  - interval: 1m
    input_series:
      - { series: 'weirgate_database_away{instance="a"}', values: 0x4 1x9 }
      - { series: 'weirgate_database_away{instance="b"}', values: 0x8 1 0x4 }
    alert_rule_test:
      - alertname: WeirgateDatabaseAway
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot read its customers
              description: Customers cannot be changed, and usage waits on this node's disk. Its log has the cause.

  - interval: 1m
    input_series:
      - { series: 'weirgate_webhook_deliveries_total{job="a", outcome="failed"}', values: 0+1x70 }
      - {
          series: 'weirgate_webhook_deliveries_total{job="b", outcome="failed"}',
          values: 0+1x5 5x65,
        }
    alert_rule_test:
      - alertname: WeirgateWebhooksFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, job: a }
            exp_annotations:
              summary: A webhook keeps failing
              description: Events wait until it takes them. The dashboard has each one, with the cause.

  - interval: 1m
    input_series:
      - { series: 'weirgate_degraded{instance="a"}', values: 0 1x29 }
      - { series: 'weirgate_degraded{instance="b"}', values: 0x18 1 0x10 }
    alert_rule_test:
      - alertname: WeirgateDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a is deciding without Redis
              description: Its outage policy is answering. Its log has the cause.

  - interval: 1m
    input_series:
      - { series: 'weirgate_redis_errors_total{instance="a",kind="timeout"}', values: 0+1x30 }
      - { series: 'weirgate_redis_errors_total{instance="b",kind="timeout"}', values: 0x16 3x13 }
    alert_rule_test:
      - alertname: WeirgateRedisErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a keeps failing to use Redis
              description: The kind label of weirgate_redis_errors_total says how.

  - interval: 1m
    input_series:
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="a",le="0.05"}',
          values: 0+90x30,
        }
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="a",le="0.1"}',
          values: 0+100x30,
        }
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="a",le="+Inf"}',
          values: 0+100x30,
        }
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="b",le="0.05"}',
          values: 0+100x30,
        }
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="b",le="0.1"}',
          values: 0+100x30,
        }
      - {
          series: 'weirgate_redis_call_duration_seconds_bucket{instance="b",le="+Inf"}',
          values: 0+100x30,
        }
    alert_rule_test:
      - alertname: WeirgateRedisSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Redis answers a slowly
              description: One call in 100 takes over 50 ms, which is half of the default timeout.

  - interval: 1m
    input_series:
      - { series: 'weirgate_decisions_total{limit="flooded",outcome="allowed"}', values: 0+600x30 }
      - { series: 'weirgate_decisions_total{limit="flooded",outcome="refused"}', values: 0+600x30 }
      - { series: 'weirgate_decisions_total{limit="busy",outcome="allowed"}', values: 0+6000x30 }
      - { series: 'weirgate_decisions_total{limit="busy",outcome="refused"}', values: 0+600x30 }
      - { series: 'weirgate_decisions_total{limit="quiet",outcome="allowed"}', values: 0+6x30 }
      - { series: 'weirgate_decisions_total{limit="quiet",outcome="refused"}', values: 0+6x30 }
    alert_rule_test:
      - alertname: WeirgateManyRefusals
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, limit: flooded }
            exp_annotations:
              summary: flooded refuses over a quarter of its requests
              description: Either a client is flooding it, or the limit is too low.

  - interval: 1m
    input_series:
      - { series: 'weirgate_global_fill_ratio{limit="search"}', values: 0.05+0x30 }
      - { series: 'weirgate_global_fill_ratio{limit="all"}', values: 0.5+0x30 }
    alert_rule_test:
      - alertname: WeirgateGlobalLimitNearlySpent
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, limit: search }
            exp_annotations:
              summary: search has under a tenth left
              description: When a global limit runs out, it refuses every caller.

  - interval: 1m
    input_series:
      - { series: 'weirgate_limit_conflicts_total{instance="a",limit="login"}', values: 0+6x30 }
      - {
          series: 'weirgate_limit_conflicts_total{instance="a",limit="mended"}',
          values: 0+6x9 54x20,
        }
    alert_rule_test:
      - alertname: WeirgateLimitConflict
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, limit: login }
            exp_annotations:
              summary: a and another node define login differently
              description: Neither definition holds. Give each its own name or prefix.

  - interval: 1m
    input_series:
      - {
          series: 'weirgate_unnamed_clients_total{job="edge",header="x-real-ip"}',
          values: 0+600x30,
        }
      - { series: 'weirgate_requests_total{job="edge",outcome="allowed"}', values: 0+600x30 }
      - {
          series: 'weirgate_unnamed_clients_total{job="busy",header="x-forwarded-for"}',
          values: 0+120x30,
        }
      - { series: 'weirgate_requests_total{job="busy",outcome="allowed"}', values: 0+6000x30 }
      - {
          series: 'weirgate_unnamed_clients_total{job="idle",header="x-forwarded-for"}',
          values: 0+12x30,
        }
      - { series: 'weirgate_requests_total{job="idle",outcome="allowed"}', values: 0+12x30 }
    alert_rule_test:
      - alertname: WeirgateUnnamedClients
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, job: edge, header: x-real-ip }
            exp_annotations:
              summary: A trusted proxy of edge names no client
              description: Its clients count as one. Set addressHeader to x-real-ip, and have the proxy send that.

  - interval: 1m
    input_series:
      - { series: 'weirgate_keys_evicted_total{instance="a",limit="client"}', values: 0+5x30 }
      - { series: 'weirgate_keys_evicted_total{instance="b",limit="client"}', values: 7+0x30 }
    alert_rule_test:
      - alertname: WeirgateTableFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, limit: client }
            exp_annotations:
              summary: The table of client is full on a
              description: New callers may be charged for the usage of evicted keys. Raise maxKeys.

  - interval: 1m
    input_series:
      - { series: 'weirgate_key_overflows_total{instance="a",limit="client"}', values: 0+5x30 }
      - { series: 'weirgate_key_overflows_total{instance="b",limit="client"}', values: 7+0x30 }
    alert_rule_test:
      - alertname: WeirgateKeysOverflowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, limit: client }
            exp_annotations:
              summary: client has no room for new keys on a
              description: Callers are refused because they cannot be told from evicted keys. Raise maxKeys.

  - interval: 1m
    input_series:
      - {
          series: 'weirgate_upstream_responses_total{upstream="http://bad",status="2xx"}',
          values: 0+92x30,
        }
      - {
          series: 'weirgate_upstream_responses_total{upstream="http://bad",status="5xx"}',
          values: 0+4x30,
        }
      - {
          series: 'weirgate_upstream_failures_total{upstream="http://bad",kind="timeout"}',
          values: 0+4x30,
        }
      - {
          series: 'weirgate_upstream_responses_total{upstream="http://good",status="2xx"}',
          values: 0+98x30,
        }
      - {
          series: 'weirgate_upstream_responses_total{upstream="http://good",status="5xx"}',
          values: 0+1x30,
        }
      - {
          series: 'weirgate_upstream_failures_total{upstream="http://good",kind="timeout"}',
          values: 0+1x30,
        }
    alert_rule_test:
      - alertname: WeirgateUpstreamFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, upstream: "http://bad" }
            exp_annotations:
              summary: http://bad fails over 5% of its requests
              description: It answers 5xx, times out or cannot be reached.

  - interval: 1m
    input_series:
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://full",shadow="false",result="over-share"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://full",shadow="false",result="waited-too-long"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://busy",shadow="false",result="seated"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://busy",shadow="false",result="left"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://busy",shadow="false",result="queue-full"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://trial",shadow="true",result="over-share"}'
        values: 0+40x30
      - series: 'weirgate_fair_queue_waits_total{limit="backend",upstream="http://trial",shadow="true",result="queue-full"}'
        values: 0+40x30
    alert_rule_test:
      - alertname: WeirgateUpstreamOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, limit: backend, upstream: "http://full" }
            exp_annotations:
              summary: backend keeps turning requests away from http://full
              description: If one key has most of weirgate_fair_queue_key_share, it is flooding. Otherwise the upstream needs more capacity.

  - interval: 1m
    input_series:
      - { series: 'weirgate_last_reload_successful{instance="a"}', values: 1 0x29 }
      - { series: 'weirgate_last_reload_successful{instance="b"}', values: 1 0x9 1+0x19 }
    alert_rule_test:
      - alertname: WeirgateReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: a could not load its changed policy
              description: It still runs the last good one, but would not start again. Its log has the errors.
