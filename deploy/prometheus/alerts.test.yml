# promtool test rules deploy/prometheus/alerts.test.yml
# In each test, the instance `bad` must raise the alert and `good` must not.
rule_files: [alerts.yml]

tests:
  - name: a server stays down, and another only restarts
    interval: 1m
    input_series:
      - { series: 'up{job="tigon", instance="bad"}', values: 1 1 0 0 0 }
      - { series: 'up{job="tigon", instance="good"}', values: 1 1 1 0 1 }
    alert_rule_test:
      - { alertname: TigonDown, eval_time: 2m }
      - alertname: TigonDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: tigon, instance: bad, severity: critical }
            exp_annotations: &down { summary: Prometheus can't scrape Tigon. }

  - name: there is no target at all
    interval: 1m
    alert_rule_test:
      - alertname: TigonDown
        eval_time: 2m
        exp_alerts:
          - { exp_labels: { job: tigon, severity: critical }, exp_annotations: *down }

  - name: probes don't dilute failures, and a client's mistakes are not failures
    interval: 1m
    input_series:
      - { series: 'tigon_requests_total{instance="bad", route="/recommend", status="200"}', values: 0+98x10 }
      - { series: 'tigon_requests_total{instance="bad", route="/recommend", status="503"}', values: 0+2x10 }
      - { series: 'tigon_requests_total{instance="bad", route="/readyz", status="200"}', values: 0+900x10 }
      - { series: 'tigon_requests_total{instance="good", route="/recommend", status="422"}', values: 0+200x10 }
      - { series: 'tigon_requests_total{instance="good", route="/recommend", status="503"}', values: 0+1x10 }
    alert_rule_test:
      - { alertname: TigonFailingRequests, eval_time: 4m }
      - alertname: TigonFailingRequests
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: Over 1% of requests get a 5xx. }

  - name: slow recommendations count, and slow registrations don't
    interval: 1m
    input_series:
      - { series: 'tigon_request_duration_seconds_bucket{instance="bad", route="/recommend", le="0.05"}', values: 0+97x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="bad", route="/recommend", le="0.1"}', values: 0+100x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="bad", route="/recommend", le="+Inf"}', values: 0+100x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="good", route="/recommend", le="0.05"}', values: 0+199x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="good", route="/recommend", le="0.1"}', values: 0+200x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="good", route="/recommend", le="+Inf"}', values: 0+200x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="good", route="/items", le="0.1"}', values: 0+100x15 }
      - { series: 'tigon_request_duration_seconds_bucket{instance="good", route="/items", le="+Inf"}', values: 0+100x15 }
    alert_rule_test:
      - { alertname: TigonSlow, eval_time: 9m }
      - alertname: TigonSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: The p99 of /recommend is over 50 ms. }

  - name: a queue is measured against the workers that empty it
    interval: 1m
    input_series:
      - { series: 'tigon_queue_depth{instance="bad"}', values: 100x5 }
      - { series: 'tigon_workers{instance="bad"}', values: 2x5 }
      - { series: 'tigon_queue_depth{instance="good"}', values: 100x5 }
      - { series: 'tigon_workers{instance="good"}', values: 8x5 }
    alert_rule_test:
      - alertname: TigonQueueBacklog
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: More than a batch of requests waits for each worker. }

  - name: a worker stays dead, and another is replaced
    interval: 1m
    input_series:
      - { series: 'tigon_workers{instance="bad"}', values: 4 4 3 3 3 3 }
      - { series: 'tigon_workers{instance="good"}', values: 4 4 3 4 4 3 }
    alert_rule_test:
      - alertname: TigonWorkerMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: Fewer workers run than in the last half hour. }

  - name: the store stays away, or comes back
    interval: 1m
    input_series:
      - { series: 'tigon_replica_lag_seconds{instance="bad"}', values: 0 60 120 }
      - { series: 'tigon_replica_lag_seconds{instance="good"}', values: 0 60 0.1 }
    alert_rule_test:
      - alertname: TigonReplicaStale
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: A worker has not heard from the store for over 30 seconds. }

  - name: lost writes count, and a trimmed log doesn't
    interval: 1m
    input_series:
      - { series: 'tigon_store_resyncs_total{instance="bad", reason="lost"}', values: 0 1x20 }
      - { series: 'tigon_store_resyncs_total{instance="good", reason="trimmed"}', values: 0 1x20 }
    alert_rule_test:
      - alertname: TigonStoreLostWrites
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, reason: lost, severity: warning }
            exp_annotations: { summary: "The store lost writes, and workers wrote back what they held." }
      - { alertname: TigonStoreLostWrites, eval_time: 20m }

  - name: lost events count, and a trimmed stream doesn't
    interval: 1m
    input_series:
      - { series: 'tigon_stream_gaps_total{instance="bad", reason="lost"}', values: 0 1x5 }
      - { series: 'tigon_stream_gaps_total{instance="good", reason="trimmed"}', values: 0 1x5 }
    alert_rule_test:
      - alertname: TigonStoreLostEvents
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, reason: lost, severity: critical }
            exp_annotations: { summary: "The store lost events, merges or erasures that it had acknowledged." }

  - name: a store is full on and off, and another is read-only during a failover
    interval: 30s
    input_series:
      - { series: 'tigon_store_state{instance="bad", state="full"}', values: 1 0 1 1 0 1 0 1 1 0 }
      - { series: 'tigon_store_state{instance="good", state="read_only"}', values: 0 1 0x8 }
      - { series: 'tigon_store_state{instance="good", state="ok"}', values: 1 0 1x8 }
    alert_rule_test:
      - alertname: TigonStoreRefusesWrites
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: bad, state: full, severity: critical }
            exp_annotations: { summary: "The store is full, read-only or not durable, so changes and events are refused." }

  - name: a version is refused until it is rolled back
    interval: 1m
    input_series:
      - { series: 'tigon_model_loads_total{instance="bad", outcome="refused"}', values: 0 2 4x10 }
      - { series: 'tigon_model_loads_total{instance="good", outcome="loaded"}', values: 0 2x11 }
    alert_rule_test:
      - alertname: TigonModelRefused
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, outcome: refused, severity: warning }
            exp_annotations: { summary: "The current version can't be loaded, and an older one is being served." }
      - { alertname: TigonModelRefused, eval_time: 10m }

  - name: a bucket is down for minutes, and a large version is slow to load
    interval: 1m
    input_series:
      - { series: 'tigon_model_directory_lag_seconds{instance="bad"}', values: 0 10 70 130 190 0 }
      - { series: 'tigon_model_directory_lag_seconds{instance="good"}', values: 0 10 70 130 0 0 }
    alert_rule_test:
      - alertname: TigonModelDirectoryStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "A worker can't read the model directory, so it would miss a new version or a rollback." }
      - { alertname: TigonModelDirectoryStale, eval_time: 5m }

  - name: models of 15 and 13 days
    interval: 1m
    input_series:
      - { series: 'tigon_model_age_seconds{instance="bad"}', values: "1296000" }
      - { series: 'tigon_model_age_seconds{instance="good"}', values: "1123200" }
    alert_rule_test:
      - alertname: TigonModelOld
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: The model is over 14 days old. }

  - name: most lists fall back, or only new visitors' do
    interval: 1m
    input_series:
      - { series: 'tigon_fallbacks_total{instance="bad"}', values: 0+60x20 }
      - { series: 'tigon_batch_size_sum{instance="bad"}', values: 0+100x20 }
      - { series: 'tigon_fallbacks_total{instance="good"}', values: 0+40x20 }
      - { series: 'tigon_batch_size_sum{instance="good"}', values: 0+100x20 }
    alert_rule_test:
      - alertname: TigonMostlyFallbacks
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "Over half of the lists are popular items, for want of a usable history." }

  - name: counts stay behind, or catch up
    interval: 1m
    input_series:
      - { series: 'tigon_counts_lag_seconds{instance="bad"}', values: 0 60 120 }
      - { series: 'tigon_counts_lag_seconds{instance="good"}', values: 0 60 0.1 }
    alert_rule_test:
      - alertname: TigonCountsStale
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: A worker's counts are over 30 seconds behind the events. }

  - name: histories keep going missing, or did for a moment
    interval: 1m
    input_series:
      - { series: 'tigon_missing_histories_total{instance="bad"}', values: 0+20x10 }
      - { series: 'tigon_batch_size_sum{instance="bad"}', values: 0+1000x10 }
      - { series: 'tigon_missing_histories_total{instance="good"}', values: 0 200x9 }
      - { series: 'tigon_batch_size_sum{instance="good"}', values: 0+1000x10 }
    alert_rule_test:
      - alertname: TigonMissingHistories
        eval_time: 10m
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: Over 1% of lists are made without their user's stored history. }

  - name: events stop while lists are served, and then the shop closes
    interval: 1m
    input_series:
      - { series: 'tigon_events_total{instance="bad", outcome="recorded"}', values: 0+50x10 500x90 }
      - { series: 'tigon_batch_size_sum{instance="bad"}', values: 0+100x50 5000x50 }
    alert_rule_test:
      - { alertname: TigonEventsStopped, eval_time: 30m }
      - alertname: TigonEventsStopped
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Lists are being served, but no event has come for half an hour." }
      - { alertname: TigonEventsStopped, eval_time: 90m }

  - name: a shop that never sends events
    interval: 1m
    input_series:
      - { series: 'tigon_events_total{instance="good", outcome="recorded"}', values: 0x60 }
      - { series: 'tigon_batch_size_sum{instance="good"}', values: 0+100x60 }
    alert_rule_test:
      - { alertname: TigonEventsStopped, eval_time: 60m }

  - name: many events name unknown items, or a few do
    interval: 1m
    input_series:
      - { series: 'tigon_unknown_item_events_total{instance="bad"}', values: 0+30x20 }
      - { series: 'tigon_events_total{instance="bad", outcome="recorded"}', values: 0+100x20 }
      - { series: 'tigon_unknown_item_events_total{instance="good"}', values: 0+5x20 }
      - { series: 'tigon_events_total{instance="good", outcome="recorded"}', values: 0+100x20 }
    alert_rule_test:
      - alertname: TigonUnknownItems
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: Over 20% of events name items that the catalogue lacks. }
