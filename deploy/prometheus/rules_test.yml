# promtool test rules rules_test.yml
# Each test has a healthy twin of the failing series, which must raise nothing.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="r",instance="a"}', values: "1 1 0x10" }
      - { series: 'runnel_build_info{job="r",instance="a"}', values: "1 1 stale" }
      - { series: 'up{job="r",instance="b"}', values: "1x12" }
      - { series: 'runnel_build_info{job="r",instance="b"}', values: "1x12" }
      - { series: 'up{job="other",instance="c"}', values: "0x12" }
    alert_rule_test:
      - { alertname: RunnelDown, eval_time: 3m }
      - alertname: RunnelDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: r, instance: a }
            exp_annotations: { summary: a does not answer. }

  - interval: 1m
    input_series:
      - { series: 'runnel_rejections_total{model="m",reason="overload"}', values: "0+5x20" }
      - { series: 'runnel_rejections_total{model="m",reason="drain"}', values: "0+5x20" }
      - { series: 'runnel_rejections_total{model="n",reason="overload"}', values: "0x8 9x12" }
    alert_rule_test:
      - alertname: RunnelRefusingStreams
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, model: m, reason: overload }
            exp_annotations: { summary: Streams of m are refused (overload). Add replicas. }

  - interval: 1m
    input_series:
      - { series: 'runnel_worker_busy_seconds_total{instance="a"}', values: "0+108x20" }
      - { series: 'runnel_workers{instance="a"}', values: "2x20" }
      - { series: 'runnel_worker_busy_seconds_total{instance="b"}', values: "0+108x20" }
      - { series: 'runnel_workers{instance="b"}', values: "4x20" }
    alert_rule_test:
      - alertname: RunnelWorkersBusy
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a is 90% busy. Add replicas. }

  - interval: 1m
    input_series:
      - { series: 'runnel_streams_open{instance="a",model="m"}', values: "50x10" }
      - { series: 'runnel_streams_open{instance="a",model="n"}', values: "45x10" }
      - { series: 'runnel_streams_limit{instance="a"}', values: "100x10" }
      - { series: 'runnel_streams_open{instance="b",model="m"}', values: "50x10" }
      - { series: 'runnel_streams_limit{instance="b"}', values: "100x10" }
    alert_rule_test:
      - alertname: RunnelNearStreamLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a is at 95% of limits.streams. }

  - interval: 1m
    input_series:
      - { series: 'runnel_chunk_latency_seconds_bucket{model="m",le="0.05"}', values: "0+90x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{model="m",le="0.1"}', values: "0+100x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{model="m",le="+Inf"}', values: "0+100x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{model="n",le="0.05"}', values: "0+999x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{model="n",le="0.1"}', values: "0+1000x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{model="n",le="+Inf"}', values: "0+1000x20" }
    alert_rule_test:
      - alertname: RunnelSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, model: m }
            exp_annotations: { summary: One chunk of m in a hundred takes over 50 ms. }

  - interval: 1m
    input_series:
      - { series: 'runnel_errors_total{model="m",code="INVALID_ARGUMENT"}', values: "0+20x20" }
      - { series: 'runnel_chunks_total{model="m"}', values: "0+1000x20" }
      - { series: 'runnel_errors_total{model="n",code="INVALID_ARGUMENT"}', values: "0+5x20" }
      - { series: 'runnel_chunks_total{model="n"}', values: "0+1000x20" }
    alert_rule_test:
      - alertname: RunnelChunksFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, model: m }
            exp_annotations: { summary: Over 1% of the chunks of m fail. See runnel_errors_total. }

  - interval: 1m
    input_series:
      - { series: 'runnel_last_reload_successful{instance="a"}', values: "1 0x10" }
      - { series: 'runnel_last_reload_successful{instance="b"}', values: "1 0 0 1x10" }
    alert_rule_test:
      - alertname: RunnelReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a could not load a changed model. Its log says why. }

  - interval: 1m
    input_series:
      - { series: 'runnel_store_failures_total{job="a"}', values: "0+3x10" }
      - { series: 'runnel_store_failures_total{job="b"}', values: "0x8 3x2" }
    alert_rule_test:
      - alertname: RunnelStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: a }
            exp_annotations: { summary: "Redis is slow or down, so Triton sequences get UNAVAILABLE." }
