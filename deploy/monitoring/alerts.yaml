# Prometheus alerting rules. The thresholds suit commit intervals of up to a minute.
groups:
  - name: tenon
    rules:
      - alert: TenonGone
        expr: max by (pipeline) (max_over_time(tenon_build_info[1d])) unless on (pipeline) tenon_build_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process of {{ $labels.pipeline }} can be scraped."
          description: "Read the error at the end of its log. Silence this for a day if the pipeline was retired."

      - alert: TenonNotReady
        expr: tenon_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} is not running."
          description: "It is retrying, or still loading a reference. /readyz says which, and its log why."

      - alert: TenonLagging
        expr: max by (pipeline, target) (tenon_source_lag_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} is {{ $value | humanizeDuration }} behind its source."
          description: "Look at the commit time and the waiting events. If both are low, it is short of CPU."

      - alert: TenonTablePaused
        expr: max by (pipeline, target) (max_over_time(tenon_paused[2m])) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.target }} is paused, and holds back its source's log."
          description: "The status page and the log say why, and what to do."

      - alert: TenonKeepsRetrying
        expr: increase(tenon_retries_total[15m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} keeps meeting transient errors."
          description: "The warnings in its log name the server."

      - alert: TenonReferenceStale
        expr: tenon_reference_age_seconds > 3 * tenon_reference_refresh_seconds + 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reference }} was last loaded {{ $value | humanizeDuration }} ago."
          description: "Its refreshes fail or hang, and events are joined to the last load."

      - alert: TenonReferenceFailing
        expr: increase(tenon_reference_failed_refreshes_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reference }} cannot be read."
          description: "Events are joined to what was read last. The warnings in the log say why."

      - alert: TenonMissesRising
        expr: |
          sum by (pipeline, target, step) (rate(tenon_misses_total[15m]))
            / sum by (pipeline, target, step) (rate(tenon_misses_total[15m]) + rate(tenon_hits_total[15m]))
          > 0.2
            + sum by (pipeline, target, step) (rate(tenon_misses_total[6h]))
            / sum by (pipeline, target, step) (rate(tenon_misses_total[6h]) + rate(tenon_hits_total[6h]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the lookups in {{ $labels.step }} miss, far more than usual."
          description: "Check that the reference is complete. `tenon preview` shows keys that miss."

      - alert: TenonBadRecords
        expr: increase(tenon_drops_total{reason="bad_record"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records for {{ $labels.target }} are going to the dead letter."
          description: "Each has its error and its position there."

      - alert: TenonStrayKeys
        expr: increase(tenon_stray_keys_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has a primary key in several partitions."
          description: "An older change can overwrite a newer one. Key the topic by the primary key."

      - alert: TenonSlotRetainsWal
        expr: tenon_retained_wal_bytes > 10 * 1024 ^ 3
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.pipeline }} keeps {{ $value | humanize1024 }}B of log."
          description: "That can fill the server's disk, or cost the slot. Look for a long snapshot or a stuck target."
