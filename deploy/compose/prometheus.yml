global:
  scrape_interval: 5s
rule_files: [/etc/prometheus/rules.yml]
scrape_configs:
  - job_name: runnel
    static_configs:
      - targets: ["runnel:8002"]
