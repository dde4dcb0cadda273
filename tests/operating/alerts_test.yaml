# For `promtool test rules`: a sick pipeline raises every alert, and a healthy one none.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tenon_build_info{pipeline="sick"}', values: 1x60}
      - {series: 'tenon_ready{pipeline="sick"}', values: 0x400}
      - {series: 'tenon_source_lag_seconds{pipeline="sick",target="t"}', values: 0+60x400}
      - {series: 'tenon_paused{pipeline="sick",target="t"}', values: 1x400}
      - {series: 'tenon_retries_total{pipeline="sick"}', values: 0+2x400}
      - {series: 'tenon_reference_age_seconds{pipeline="sick",reference="r"}', values: 0+60x400}
      - {series: 'tenon_reference_refresh_seconds{pipeline="sick",reference="r"}', values: 300x400}
      - {series: 'tenon_reference_failed_refreshes_total{pipeline="sick",reference="r"}', values: 0+2x400}
      - {series: 'tenon_hits_total{pipeline="sick",target="t",step="r"}', values: 0+100x370 37000x30}
      - {series: 'tenon_misses_total{pipeline="sick",target="t",step="r"}', values: 0x370 0+100x30}
      - {series: 'tenon_drops_total{pipeline="sick",reason="bad_record"}', values: 0+1x400}
      - {series: 'tenon_stray_keys_total{pipeline="sick"}', values: 0+1x400}
      - {series: 'tenon_retained_wal_bytes{pipeline="sick"}', values: 20000000000x400}

      - {series: 'tenon_build_info{pipeline="well"}', values: 1x400}
      - {series: 'tenon_ready{pipeline="well"}', values: 1x395 0x5}
      - {series: 'tenon_source_lag_seconds{pipeline="well",target="t"}', values: 10x400}
      - {series: 'tenon_paused{pipeline="well",target="t"}', values: 0x397 1x1 0x2}
      - {series: 'tenon_retries_total{pipeline="well"}', values: 0x395 3x5}
      - {series: 'tenon_reference_age_seconds{pipeline="well",reference="r"}', values: 400x400}
      - {series: 'tenon_reference_refresh_seconds{pipeline="well",reference="r"}', values: 300x400}
      - {series: 'tenon_reference_age_seconds{pipeline="well",reference="live"}', values: 0+60x400}
      - {series: 'tenon_reference_failed_refreshes_total{pipeline="well",reference="r"}', values: 0x397 1x3}
      - {series: 'tenon_hits_total{pipeline="well",target="t",step="r"}', values: 0+10x400}
      - {series: 'tenon_misses_total{pipeline="well",target="t",step="r"}', values: 0+90x400}
      - {series: 'tenon_drops_total{pipeline="well",reason="join_type"}', values: 0+90x400}
      - {series: 'tenon_retained_wal_bytes{pipeline="well"}', values: 50000000x400}
    promql_expr_test:
      - expr: count by (pipeline) (ALERTS{alertstate="firing"})
        eval_time: 400m
        exp_samples: [{labels: '{pipeline="sick"}', value: 11}]
