global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # A target is a server: one scrape covers all of its workers.
  - job_name: tigon
    static_configs:
      - targets: ["service:8000"]
    # This name resolves only while the compose file's GPU profile runs.
    dns_sd_configs:
      - names: [service-gpu]
        type: A
        port: 8000
