groups:
  - name: runnel
    rules:
      - alert: RunnelDown
        # Picks out Runnel's targets by what they once served, whatever the job is called.
        expr: up == 0 and on (namespace, job, instance) last_over_time(runnel_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: RunnelNeverStarted
        # A target that has served nothing is Runnel's by its container, or by what its peers
        # served. The last two labels tell applications apart where many share a job.
        expr: >
          (up{container="runnel"} == 0
            or up == 0 and on (namespace, job, app, app_kubernetes_io_name)
              last_over_time(runnel_build_info[1d]))
          unless on (namespace, job, instance) last_over_time(runnel_build_info[1d])
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has not started. Its log or its pod's events say why."
      - alert: RunnelRolloutStuck
        # A pod that has no node is no target, so only kube-state-metrics knows of it.
        expr: >
          max by (namespace, deployment) (
            kube_deployment_status_replicas_unavailable{deployment=~".*runnel.*"} > 0
              and changes(kube_deployment_status_replicas_updated[5m]) == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Pods of {{ $labels.deployment }} do not become ready. Their events say why."
      - alert: RunnelGone
        expr: >
          count by (namespace, job) (last_over_time(runnel_build_info[1d]))
            unless count by (namespace, job) (runnel_build_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No replica of {{ $labels.job }} is left."
      - alert: RunnelRefusingConnections
        expr: rate(runnel_connections_refused_total[5m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is out of file descriptors. Raise its limit."
      - alert: RunnelRefusingStreams
        expr: >
          sum by (namespace, job, model, reason)
            (rate(runnel_rejections_total{reason!="drain"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Streams of {{ $labels.model }} are refused ({{ $labels.reason }}). Add replicas."
      - alert: RunnelWorkersBusy
        expr: rate(runnel_worker_busy_seconds_total[5m]) / runnel_workers > 0.85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizePercentage }} busy. Add replicas."
      - alert: RunnelNearStreamLimit
        expr: sum without (model) (runnel_streams_open) / runnel_streams_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of limits.streams."
      - alert: RunnelNearMemoryLimit
        # New streams are refused from 0.8.
        expr: runnel_memory_used_bytes / runnel_memory_limit_bytes > 0.7
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of limits.memory."
      - alert: RunnelOutOfMemory
        expr: sum without (work) (rate(runnel_memory_refusals_total[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses work for lack of memory. See runnel_memory_held_bytes."
      - alert: RunnelStreamsLostState
        # A new replica may count them before its first scrape, which `increase` would not see.
        expr: >
          sum by (namespace, job, model, outcome) (
            increase(runnel_updates_total{outcome!="keep"}[10m]) > 0
              or (runnel_updates_total{outcome!="keep"} > 0
                unless last_over_time(runnel_updates_total[1h] offset 10m)))
        labels: { severity: warning }
        annotations:
          summary: "Streams of {{ $labels.model }} found their weights gone ({{ $labels.outcome }}). Drain for longer."
      - alert: RunnelSlow
        expr: >
          histogram_quantile(0.99,
            sum by (namespace, job, model, le) (rate(runnel_chunk_latency_seconds_bucket[5m]))
          ) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One chunk of {{ $labels.model }} in a hundred takes over 50 ms."
      - alert: RunnelChunksFailing
        expr: >
          sum by (namespace, job, model) (rate(runnel_errors_total[5m]))
            > 0.01 * sum by (namespace, job, model) (rate(runnel_chunks_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the chunks of {{ $labels.model }} fail. See runnel_errors_total."
      - alert: RunnelReloadFailed
        expr: runnel_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not load a changed model. Its log says why."
      - alert: RunnelStoreFailing
        expr: sum by (namespace, job) (rate(runnel_store_failures_total[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Redis is slow or down, so keys and sequences get UNAVAILABLE."
      - alert: RunnelStoreLostState
        expr: sum by (namespace, job) (increase(runnel_store_losses_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Redis has lost the state of keys or sequences."
      - alert: RunnelKeysSplit
        # A replica that is gone has no runnel_store_shared, so its replacement is not a second.
        expr: >
          count by (namespace, job, model) (
            sum without (outcome) (rate(runnel_keyed_events_total[5m])) > 0
              and ignoring (model) runnel_store_shared == 0) > 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Several replicas each keep their own keys of {{ $labels.model }}. Give them one Redis."
      - alert: RunnelKeyedEventsFailing
        expr: >
          sum by (namespace, job, model) (rate(runnel_keyed_events_total{outcome="failed"}[5m]))
            > 0.01 * sum by (namespace, job, model) (rate(runnel_keyed_events_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of the keyed events of {{ $labels.model }} fail. After new weights, see on_update."
      - alert: RunnelKeyedEventsLate
        # Long enough for a log to be replayed.
        expr: >
          sum by (namespace, job, model) (rate(runnel_keyed_events_total{outcome="late"}[5m]))
            > 0.5 * sum by (namespace, job, model) (rate(runnel_keyed_events_total[5m]))
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Most keyed events of {{ $labels.model }} are dropped as late. Their offsets may have gone back."
      - alert: RunnelStageHeavy
        expr: >
          sum by (namespace, job, model, stage) (rate(runnel_stage_seconds_total[5m]))
            / on (namespace, job) group_left sum by (namespace, job) (runnel_workers) > 0.6
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The stage {{ $labels.stage }} of {{ $labels.model }} takes {{ $value | humanizePercentage }} of the workers. A gate or int8 may save replicas."
      - alert: RunnelHttpFailing
        expr: >
          sum by (namespace, job) (rate(runnel_http_requests_total{code=~"5.."}[5m]))
            > 0.05 * sum by (namespace, job) (rate(runnel_http_requests_total[5m]))
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of HTTP requests get a server's error. See runnel_http_requests_total."
      - alert: RunnelHttpRefusingCallers
        expr: >
          sum by (namespace, job) (rate(runnel_http_requests_total{code=~"401|403"}[5m]))
            > 0.5 * sum by (namespace, job) (rate(runnel_http_requests_total[5m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most HTTP requests have a wrong token or origin. Check the tokens, http_origins, and that proxies pass Host."
