# The thresholds are starting points. docs/monitoring.md says what to do about each alert.
groups:
  - name: tigon
    rules:
      - alert: TigonDown
        expr: up{job="tigon"} == 0 or absent(up{job="tigon"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Prometheus can't scrape Tigon.

      - alert: TigonFailingRequests
        expr: |
          sum by (instance) (rate(tigon_requests_total{status=~"5.."}[5m]))
            / sum by (instance) (rate(tigon_requests_total{route!~"/metrics|/healthz|/readyz"}[5m]))
            > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of requests get a 5xx.

      - alert: TigonSlow
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (
            rate(tigon_request_duration_seconds_bucket{route="/recommend"}[5m])
          )) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The p99 of /recommend is over 50 ms.

      - alert: TigonQueueBacklog
        expr: avg_over_time(tigon_queue_depth[2m]) / tigon_workers > 32
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: More than a batch of requests waits for each worker.

      - alert: TigonWorkerMissing
        expr: tigon_workers < max_over_time(tigon_workers[30m])
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Fewer workers run than in the last half hour.

      - alert: TigonReplicaStale
        expr: tigon_replica_lag_seconds > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A worker has not heard from the store for over 30 seconds.

      - alert: TigonStoreLostWrites
        expr: increase(tigon_store_resyncs_total{reason="lost"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The store lost writes, and workers wrote back what they held.

      - alert: TigonStoreLostEvents
        expr: increase(tigon_stream_gaps_total{reason="lost"}[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The store lost events, merges or erasures that it had acknowledged.

      # Over a window, since a store that is nearly full takes some writes.
      - alert: TigonStoreRefusesWrites
        expr: max_over_time(tigon_store_state{state=~"full|read_only|not_durable"}[2m]) == 1
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The store is full, read-only or not durable, so changes and events are refused.

      - alert: TigonCountsStale
        expr: tigon_counts_lag_seconds > 30
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A worker's counts are over 30 seconds behind the events.

      - alert: TigonMissingHistories
        expr: rate(tigon_missing_histories_total[5m]) / rate(tigon_batch_size_sum[5m]) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of lists are made without their user's stored history.

      # Over all servers, since events may go to any of them. Quiet where none are ever sent.
      - alert: TigonEventsStopped
        expr: |
          sum(increase(tigon_events_total{outcome="recorded"}[30m])) == 0
            and sum(increase(tigon_events_total{outcome="recorded"}[1d])) > 0
            and sum(increase(tigon_batch_size_sum[30m])) > 100
        labels: { severity: warning }
        annotations:
          summary: Lists are being served, but no event has come for half an hour.

      - alert: TigonUnknownItems
        expr: |
          sum by (instance) (rate(tigon_unknown_item_events_total[15m]))
            / sum by (instance) (rate(tigon_events_total[15m]))
            > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 20% of events name items that the catalogue lacks.

      - alert: TigonModelRefused
        expr: increase(tigon_model_loads_total{outcome="refused"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The current version can't be loaded, and an older one is being served.

      - alert: TigonModelDirectoryStale
        expr: tigon_model_directory_lag_seconds > 60
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A worker can't read the model directory, so it would miss a new version or a rollback.

      - alert: TigonModelOld
        expr: tigon_model_age_seconds > 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: The model is over 14 days old.

      - alert: TigonMostlyFallbacks
        expr: |
          sum by (instance) (rate(tigon_fallbacks_total[15m]))
            / sum by (instance) (rate(tigon_batch_size_sum[15m]))
            > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over half of the lists are popular items, for want of a usable history.
