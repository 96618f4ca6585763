# promtool test rules rules_test.yml
# Each test has a healthy twin of the failing series, which must raise nothing.
# Every alert must keep the namespace, by which it is routed.
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{namespace="live",job="r",instance="a"}', values: "1 1 0x10" }
      - { series: 'runnel_build_info{namespace="live",job="r",instance="a"}', values: "1 1 stale" }
      - { series: 'up{namespace="live",job="r",instance="b"}', values: "1x12" }
      - { series: 'runnel_build_info{namespace="live",job="r",instance="b"}', values: "1x12" }
      - { series: 'up{namespace="live",job="other",instance="c"}', values: "0x12" }
    alert_rule_test:
      - { alertname: RunnelDown, eval_time: 3m }
      - alertname: RunnelDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: r, instance: a }
            exp_annotations: { summary: a does not answer. }

  - interval: 1m
    input_series:
      - { series: 'runnel_rejections_total{namespace="live",model="m",reason="overload"}', values: "0+5x20" }
      - { series: 'runnel_rejections_total{namespace="live",model="m",reason="drain"}', values: "0+5x20" }
      - { series: 'runnel_rejections_total{namespace="live",model="n",reason="overload"}', values: "0x8 9x12" }
    alert_rule_test:
      - alertname: RunnelRefusingStreams
        eval_time: 12m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, model: m, reason: overload }
            exp_annotations: { summary: Streams of m are refused (overload). Add replicas. }

  - interval: 1m
    input_series:
      - { series: 'runnel_worker_busy_seconds_total{namespace="live",instance="a"}', values: "0+108x20" }
      - { series: 'runnel_workers{namespace="live",instance="a"}', values: "2x20" }
      - { series: 'runnel_worker_busy_seconds_total{namespace="live",instance="b"}', values: "0+108x20" }
      - { series: 'runnel_workers{namespace="live",instance="b"}', values: "4x20" }
    alert_rule_test:
      - alertname: RunnelWorkersBusy
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, instance: a }
            exp_annotations: { summary: a is 90% busy. Add replicas. }

  - interval: 1m
    input_series:
      - { series: 'runnel_streams_open{namespace="live",instance="a",model="m"}', values: "50x10" }
      - { series: 'runnel_streams_open{namespace="live",instance="a",model="n"}', values: "45x10" }
      - { series: 'runnel_streams_limit{namespace="live",instance="a"}', values: "100x10" }
      - { series: 'runnel_streams_open{namespace="live",instance="b",model="m"}', values: "50x10" }
      - { series: 'runnel_streams_limit{namespace="live",instance="b"}', values: "100x10" }
    alert_rule_test:
      - alertname: RunnelNearStreamLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, instance: a }
            exp_annotations: { summary: a is at 95% of limits.streams. }

  - interval: 1m
    input_series:
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="m",le="0.05"}', values: "0+90x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="m",le="0.1"}', values: "0+100x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="m",le="+Inf"}', values: "0+100x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="n",le="0.05"}', values: "0+999x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="n",le="0.1"}', values: "0+1000x20" }
      - { series: 'runnel_chunk_latency_seconds_bucket{namespace="live",model="n",le="+Inf"}', values: "0+1000x20" }
    alert_rule_test:
      - alertname: RunnelSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, model: m }
            exp_annotations: { summary: One chunk of m in a hundred takes over 50 ms. }

  - interval: 1m
    input_series:
      - { series: 'runnel_errors_total{namespace="live",model="m",code="INVALID_ARGUMENT"}', values: "0+20x20" }
      - { series: 'runnel_chunks_total{namespace="live",model="m"}', values: "0+1000x20" }
      - { series: 'runnel_errors_total{namespace="live",model="n",code="INVALID_ARGUMENT"}', values: "0+5x20" }
      - { series: 'runnel_chunks_total{namespace="live",model="n"}', values: "0+1000x20" }
    alert_rule_test:
      - alertname: RunnelChunksFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, model: m }
            exp_annotations: { summary: Over 1% of the chunks of m fail. See runnel_errors_total. }

  - interval: 1m
    input_series:
      - { series: 'runnel_last_reload_successful{namespace="live",instance="a"}', values: "1 0x10" }
      - { series: 'runnel_last_reload_successful{namespace="live",instance="b"}', values: "1 0 0 1x10" }
    alert_rule_test:
      - alertname: RunnelReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, instance: a }
            exp_annotations: { summary: a could not load a changed model. Its log says why. }

  - interval: 1m
    input_series:
      - { series: 'runnel_store_failures_total{namespace="live",job="a"}', values: "0+3x10" }
      - { series: 'runnel_store_failures_total{namespace="live",job="b"}', values: "0x8 3x2" }
    alert_rule_test:
      - alertname: RunnelStoreFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: a }
            exp_annotations: { summary: "Redis is slow or down, so keys and sequences get UNAVAILABLE." }

  - interval: 1m
    input_series:
      - { series: 'runnel_store_losses_total{namespace="live",job="a"}', values: "0x7 1x3" }
      - { series: 'runnel_store_losses_total{namespace="live",job="b"}', values: "1x11" }
    alert_rule_test:
      - alertname: RunnelStoreLostState
        eval_time: 10m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: a }
            exp_annotations: { summary: "Redis has lost the state of keys or sequences." }

  - interval: 1m
    input_series:
      - { series: 'runnel_build_info{namespace="live",job="r",instance="old"}', values: "1x20" }
      - { series: 'up{namespace="live",job="r",instance="old"}', values: "1x20" }
      - { series: 'up{namespace="live",job="r",instance="new"}', values: "0x20" }
      - { series: 'up{namespace="live",job="r",instance="slow"}', values: "0x5 1x15" }
      - { series: 'up{namespace="live",job="r",instance="foreign",app="web"}', values: "0x20" }
      - { series: 'up{namespace="live",job="fresh",instance="first",container="runnel"}', values: "0x20" }
      - { series: 'up{namespace="live",job="other",instance="c"}', values: "0x20" }
    alert_rule_test:
      - { alertname: RunnelNeverStarted, eval_time: 6m }
      - alertname: RunnelNeverStarted
        eval_time: 15m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: r, instance: new }
            exp_annotations: { summary: new has not started. Its log or its pod's events say why. }
          - exp_labels: { namespace: live, severity: critical, job: fresh, instance: first, container: runnel }
            exp_annotations: { summary: first has not started. Its log or its pod's events say why. }

  - interval: 1m
    input_series:
      - { series: 'kube_deployment_status_replicas_unavailable{namespace="live",deployment="a-runnel"}', values: "0 1x30" }
      - { series: 'kube_deployment_status_replicas_updated{namespace="live",deployment="a-runnel"}', values: "2 1x30" }
      - { series: 'kube_deployment_status_replicas_unavailable{namespace="live",deployment="runnel"}', values: "1x30" }
      - { series: 'kube_deployment_status_replicas_updated{namespace="live",deployment="runnel"}', values: "1+2x30" }
      - { series: 'kube_deployment_status_replicas_unavailable{namespace="live",deployment="web"}', values: "1x30" }
      - { series: 'kube_deployment_status_replicas_updated{namespace="live",deployment="web"}', values: "1x30" }
    alert_rule_test:
      - alertname: RunnelRolloutStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, deployment: a-runnel }
            exp_annotations: { summary: Pods of a-runnel do not become ready. Their events say why. }

  - interval: 1m
    input_series:
      - { series: 'runnel_build_info{namespace="live",job="r",instance="a"}', values: "1 1 stale" }
      - { series: 'runnel_build_info{namespace="staging",job="r",instance="b"}', values: "1 1 stale" }
      - { series: 'runnel_build_info{namespace="staging",job="r",instance="c"}', values: "_ _ 1x60" }
    alert_rule_test:
      - alertname: RunnelGone
        eval_time: 50m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: r }
            exp_annotations: { summary: No replica of r is left. }

  - interval: 1m
    input_series:
      - { series: 'runnel_connections_refused_total{namespace="live",instance="a"}', values: "0+5x20" }
      - { series: 'runnel_connections_refused_total{namespace="live",instance="b"}', values: "0x8 9x12" }
    alert_rule_test:
      - alertname: RunnelRefusingConnections
        eval_time: 12m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, instance: a }
            exp_annotations: { summary: a is out of file descriptors. Raise its limit. }

  - interval: 1m
    input_series:
      - { series: 'runnel_memory_used_bytes{namespace="live",instance="a"}', values: "750x20" }
      - { series: 'runnel_memory_limit_bytes{namespace="live",instance="a"}', values: "1000x20" }
      - { series: 'runnel_memory_refusals_total{namespace="live",instance="a",work="chunk"}', values: "0+1x20" }
      - { series: 'runnel_memory_used_bytes{namespace="live",instance="b"}', values: "750x20" }
      - { series: 'runnel_memory_limit_bytes{namespace="live",instance="b"}', values: "2000x20" }
      - { series: 'runnel_memory_refusals_total{namespace="live",instance="b",work="chunk"}', values: "0x13 1x7" }
    alert_rule_test:
      - alertname: RunnelNearMemoryLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, instance: a }
            exp_annotations: { summary: a is at 75% of limits.memory. }
      - alertname: RunnelOutOfMemory
        eval_time: 15m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, instance: a }
            exp_annotations: { summary: a refuses work for lack of memory. See runnel_memory_held_bytes. }

  - interval: 1m
    input_series:
      - { series: 'runnel_updates_total{namespace="live",model="m",outcome="restart"}', values: "0x15 7x25" }
      - { series: 'runnel_updates_total{namespace="live",model="m",outcome="keep"}', values: "0x15 7x25" }
      - { series: 'runnel_updates_total{namespace="live",model="new",outcome="fail"}', values: "_x15 3x25" }
      - { series: 'runnel_updates_total{namespace="live",model="earlier",outcome="fail"}', values: "3x40" }
    alert_rule_test:
      - alertname: RunnelStreamsLostState
        eval_time: 20m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, model: m, outcome: restart }
            exp_annotations: { summary: Streams of m found their weights gone (restart). Drain for longer. }
          - exp_labels: { namespace: live, severity: warning, model: new, outcome: fail }
            exp_annotations: { summary: Streams of new found their weights gone (fail). Drain for longer. }
      - { alertname: RunnelStreamsLostState, eval_time: 35m }

  - interval: 1m
    input_series:
      - { series: 'runnel_keyed_events_total{namespace="live",job="split",instance="a",model="m",outcome="applied"}', values: "0+9x20" }
      - { series: 'runnel_store_shared{namespace="live",job="split",instance="a"}', values: "0x20" }
      - { series: 'runnel_keyed_events_total{namespace="live",job="split",instance="b",model="m",outcome="applied"}', values: "0+9x20" }
      - { series: 'runnel_store_shared{namespace="live",job="split",instance="b"}', values: "0x20" }
      - { series: 'runnel_keyed_events_total{namespace="live",job="shared",instance="c",model="m",outcome="applied"}', values: "0+9x20" }
      - { series: 'runnel_store_shared{namespace="live",job="shared",instance="c"}', values: "1x20" }
      - { series: 'runnel_keyed_events_total{namespace="live",job="shared",instance="d",model="m",outcome="applied"}', values: "0+9x20" }
      - { series: 'runnel_store_shared{namespace="live",job="shared",instance="d"}', values: "1x20" }
      - { series: 'runnel_keyed_events_total{namespace="live",job="lone",instance="e",model="m",outcome="applied"}', values: "0+9x20" }
      - { series: 'runnel_store_shared{namespace="live",job="lone",instance="e"}', values: "0x20" }
      - { series: 'runnel_keyed_events_total{namespace="live",job="lone",instance="f",model="m",outcome="applied"}', values: "0x20" }
      - { series: 'runnel_store_shared{namespace="live",job="lone",instance="f"}', values: "0x20" }
    alert_rule_test:
      - alertname: RunnelKeysSplit
        eval_time: 12m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: split, model: m }
            exp_annotations: { summary: "Several replicas each keep their own keys of m. Give them one Redis." }

  - interval: 1m
    input_series:
      - { series: 'runnel_keyed_events_total{namespace="live",model="m",outcome="applied"}', values: "0+100x40" }
      - { series: 'runnel_keyed_events_total{namespace="live",model="m",outcome="failed"}', values: "0+10x40" }
      - { series: 'runnel_keyed_events_total{namespace="live",model="m",outcome="late"}', values: "0+200x40" }
      - { series: 'runnel_keyed_events_total{namespace="live",model="n",outcome="applied"}', values: "0+1000x40" }
      - { series: 'runnel_keyed_events_total{namespace="live",model="n",outcome="failed"}', values: "0+1x40" }
      - { series: 'runnel_keyed_events_total{namespace="live",model="n",outcome="late"}', values: "0+5000x10 50000x30" }
    alert_rule_test:
      - alertname: RunnelKeyedEventsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, model: m }
            exp_annotations: { summary: "Over 1% of the keyed events of m fail. After new weights, see on_update." }
      - alertname: RunnelKeyedEventsLate
        eval_time: 35m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, model: m }
            exp_annotations: { summary: "Most keyed events of m are dropped as late. Their offsets may have gone back." }

  - interval: 1m
    input_series:
      - { series: 'runnel_workers{namespace="live",instance="a"}', values: "2x40" }
      - { series: 'runnel_workers{namespace="live",instance="b"}', values: "2x40" }
      - { series: 'runnel_stage_seconds_total{namespace="live",instance="a",model="call",stage="text"}', values: "0+90x40" }
      - { series: 'runnel_stage_seconds_total{namespace="live",instance="b",model="call",stage="text"}', values: "0+90x40" }
      - { series: 'runnel_stage_seconds_total{namespace="live",instance="a",model="call",stage="speech"}', values: "0+20x40" }
    alert_rule_test:
      - alertname: RunnelStageHeavy
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: live, severity: info, model: call, stage: text }
            exp_annotations: { summary: "The stage text of call takes 75% of the workers. A gate or int8 may save replicas." }

  - interval: 1m
    input_series:
      - { series: 'runnel_http_requests_total{namespace="live",job="bad",code="101"}', values: "0+10x20" }
      - { series: 'runnel_http_requests_total{namespace="live",job="bad",code="503"}', values: "0+5x20" }
      - { series: 'runnel_http_requests_total{namespace="live",job="bad",code="403"}', values: "0+30x20" }
      - { series: 'runnel_http_requests_total{namespace="live",job="good",code="200"}', values: "0+100x20" }
      - { series: 'runnel_http_requests_total{namespace="live",job="good",code="401"}', values: "0+20x20" }
      - { series: 'runnel_http_requests_total{namespace="live",job="good",code="503"}', values: "0x8 90x12" }
    alert_rule_test:
      - alertname: RunnelHttpFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { namespace: live, severity: critical, job: bad }
            exp_annotations: { summary: "Over 5% of HTTP requests get a server's error. See runnel_http_requests_total." }
      - alertname: RunnelHttpRefusingCallers
        eval_time: 18m
        exp_alerts:
          - exp_labels: { namespace: live, severity: warning, job: bad }
            exp_annotations: { summary: "Most HTTP requests have a wrong token or origin. Check the tokens, http_origins, and that proxies pass Host." }
