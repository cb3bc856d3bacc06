# `docker compose up` trains the demo shop and serves it. See docs/deployment.md.
name: tigon

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "5" }

x-settings: &settings
  TIGON_API_KEY_FILE: /secrets/api-key
  TIGON_ADMIN_KEY_FILE: /secrets/admin-key
  TIGON_STORE_FILE: /secrets/store

x-serving: &serving
  <<: *confined
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:mode=1777"] # the workers share their metrics through files
  stop_grace_period: 35s # longer than TIGON_DRAIN_SECONDS
  volumes:
    - data:/data
    - tigon-secrets:/secrets:ro
  networks: [default, store]
  depends_on:
    secrets: { condition: service_completed_successfully }
    train: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  # The one container that runs as root, which owns new volumes. It has no capability or network.
  secrets:
    <<: *confined
    image: alpine:3.22
    command: [sh, /generate-secrets.sh, /secrets]
    network_mode: none
    volumes:
      - ./deploy/generate-secrets.sh:/generate-secrets.sh:ro,z
      - tigon-secrets:/secrets/tigon
      - redis-secrets:/secrets/redis
      - grafana-secrets:/secrets/grafana

  # Does nothing once /data/model holds a model, the demo's or your own.
  train:
    <<: *confined
    build: { context: ., target: train }
    command: [demo, --out, /data, --no-serve, "--encoder=${DEMO_ENCODER:-}"]
    init: true
    environment:
      TIGON_STORE_FILE: /secrets/store # for its erasures, when you train on your own files
    volumes:
      - data:/data
      - tigon-secrets:/secrets:ro
    networks: [default, store]
    depends_on:
      secrets: { condition: service_completed_successfully }
      redis: { condition: service_healthy }

  service:
    <<: *serving
    build: { context: ., target: serve }
    environment:
      <<: *settings
      TIGON_WORKERS: ${TIGON_WORKERS:-2}
    ports: ["127.0.0.1:${SERVICE_PORT:-8000}:8000"]

  # Updates the model from the store's events, and trains in full when that is due.
  retrain:
    <<: *confined
    build: { context: ., target: train }
    command: [train, --out, /data/model, --update, "--every=${RETRAIN_EVERY:-1h}", --keep=5]
    init: true
    restart: unless-stopped
    environment:
      TIGON_STORE_FILE: /secrets/store
    volumes:
      - data:/data
      - tigon-secrets:/secrets:ro
    networks: [default, store]
    depends_on:
      train: { condition: service_completed_successfully }
      redis: { condition: service_healthy }

  # A second replica of the same model and store.
  service-gpu:
    <<: *serving
    profiles: [gpu]
    build: { context: ., target: serve-gpu }
    environment: *settings
    ports: ["127.0.0.1:${GPU_SERVICE_PORT:-8001}:8000"]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  redis:
    <<: *confined
    image: redis:7.4-alpine
    restart: unless-stopped
    user: redis
    command:
      - redis-server
      - /secrets/password.conf
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
    healthcheck:
      test: REDISCLI_AUTH="$$(cat /secrets/password)" redis-cli ping | grep -q PONG
      interval: 3s
      start_period: 2m
    volumes:
      - redis:/data
      - redis-secrets:/secrets:ro
    networks: [store]
    depends_on:
      secrets: { condition: service_completed_successfully }

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    depends_on: [service] # or TigonDown would fire while the demo trains

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/latency.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - grafana:/var/lib/grafana
      - grafana-secrets:/secrets:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    depends_on:
      secrets: { condition: service_completed_successfully }
      prometheus: { condition: service_started }

networks:
  store:
    internal: true

volumes:
  data:
  redis:
  prometheus:
  grafana:
  tigon-secrets:
  redis-secrets:
  grafana-secrets:
