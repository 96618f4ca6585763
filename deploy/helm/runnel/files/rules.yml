groups:
  - name: runnel
    rules:
      - alert: RunnelDown
        # Picks out Runnel's targets by what they once served, whatever the job is called.
        expr: up == 0 and on (job, instance) last_over_time(runnel_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: RunnelRefusingStreams
        expr: sum by (job, model, reason) (rate(runnel_rejections_total{reason!="drain"}[5m])) > 0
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
      - alert: RunnelSlow
        expr: >
          histogram_quantile(0.99,
            sum by (job, model, le) (rate(runnel_chunk_latency_seconds_bucket[5m]))) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One chunk of {{ $labels.model }} in a hundred takes over 50 ms."
      - alert: RunnelChunksFailing
        expr: >
          sum by (job, model) (rate(runnel_errors_total[5m]))
            > 0.01 * sum by (job, model) (rate(runnel_chunks_total[5m]))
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
        expr: sum by (job) (rate(runnel_store_failures_total[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Redis is slow or down, so Triton sequences get UNAVAILABLE."
