# docker compose -f deploy/compose/compose.yaml up
# The page and WebSockets are on port 8000, gRPC on 8001, the status page on 8002, Prometheus on 9090
# and the dashboard on 3000.
name: runnel
services:
  runnel:
    build: ../..
    image: runnel:0.2.0
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    command: [/models, --http-listen, "0.0.0.0:8000"]
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001", "127.0.0.1:8002:8002"]
    volumes:
      - ${MODELS:-../../examples/vad}:/models:ro
  prometheus:
    image: docker.io/prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
  grafana:
    image: docker.io/grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/runnel.json
    volumes:
      - ./datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ../grafana/runnel.json:/etc/grafana/runnel.json:ro
