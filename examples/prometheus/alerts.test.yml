# promtool test rules alerts.test.yml
# Each case has one subject that must alert, and others that must not.
rule_files: [alerts.yml]
tests:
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
      - { series: 'weirgate_key_overflows_total{instance="a",limit="client"}', values: 0+5x30 }
      - { series: 'weirgate_key_overflows_total{instance="b",limit="client"}', values: 7+0x30 }
    alert_rule_test:
      - alertname: WeirgateKeysOverflowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, limit: client }
            exp_annotations:
              summary: client has no room for new keys on a
              description: Whenever memory decides, new callers share one bucket. Raise maxKeys.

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
