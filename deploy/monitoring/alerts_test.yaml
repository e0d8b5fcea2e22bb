# promtool test rules deploy/monitoring/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy cluster raises nothing, whatever its callers get wrong
    interval: 1m
    input_series:
      - {series: 'up{job="keymill",instance="a"}', values: 1x30}
      - {series: 'keymill_ready{instance="a"}', values: 1x30}
      - {series: 'keymill_database_staleness_seconds{instance="a"}', values: 0x30}
      - {series: 'keymill_database_rollbacks_total{instance="a"}', values: 1x30}
      - {series: 'keymill_clock_skew_seconds{instance="a"}', values: 1x30}
      - {series: 'keymill_worker_ready{worker="w"}', values: 1x30}
      - {series: 'keymill_degraded{instance="a"}', values: 0x30}
      - {series: 'keymill_pool_ready_workers{instance="a",backend="software"}', values: 2x30}
      - {series: 'keymill_calls_total{code="OK"}', values: 0+6000x30}
      - {series: 'keymill_calls_total{code="NOT_FOUND"}', values: 0+6000x30}
      - {series: 'keymill_calls_total{code="UNAVAILABLE"}', values: 0+1x30}
      - {series: 'keymill_calls_total{code="RESOURCE_EXHAUSTED"}', values: 0+1x30}
      - {series: 'keymill_queue_wait_seconds_total', values: 0+1x30}
      - {series: 'keymill_dispatched_total', values: 0+6000x30}
      - {series: 'keymill_denials_total', values: 0+1x30}
      - {series: 'keymill_issuers_failing', values: 0x20 1x10}
      - {series: 'keymill_audit_failing{instance="a"}', values: 0x30}
      - {series: 'keymill_audit_shipping_failing{instance="a"}', values: 0x23 1x6}
      - {series: 'keymill_audit_lost_records_total{instance="a"}', values: 5x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="keymill",instance="b"}', values: 0x30}
      - {series: 'keymill_ready{instance="a"}', values: 0x30}
      - {series: 'keymill_database_staleness_seconds{instance="a"}', values: 0+60x30}
      - {series: 'keymill_database_rollbacks_total{instance="a"}', values: 0x9 1x20}
      - {series: 'keymill_clock_skew_seconds{instance="a"}', values: -86400x30}
      - {series: 'keymill_worker_ready{worker="w"}', values: 0x30}
      - {series: 'keymill_degraded{instance="a"}', values: 1x30}
      - {series: 'keymill_pool_ready_workers{instance="a",backend="software"}', values: 2x30}
      - {series: 'keymill_pool_ready_workers{instance="a",backend="pkcs11",group="hsm"}', values: 0x30}
      - {series: 'keymill_calls_total{code="OK"}', values: 0+6000x30}
      - {series: 'keymill_calls_total{code="UNAVAILABLE"}', values: 0+600x30}
      - {series: 'keymill_calls_total{code="RESOURCE_EXHAUSTED"}', values: 0+600x30}
      - {series: 'keymill_queue_wait_seconds_total', values: 0+3000x30}
      - {series: 'keymill_dispatched_total', values: 0+6000x30}
      - {series: 'keymill_denials_total', values: 0+600x30}
      - {series: 'keymill_issuers_failing', values: 1x30}
      - {series: 'keymill_audit_failing{instance="a"}', values: 1x30}
      - {series: 'keymill_audit_shipping_failing{instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="KeymillUnavailable"}', value: 1}
          - {labels: '{alertname="KeymillCoordinatorDown"}', value: 2}
          - {labels: '{alertname="KeymillCoordinatorDegraded"}', value: 1}
          - {labels: '{alertname="KeymillPoolWithoutWorkers"}', value: 1}
          - {labels: '{alertname="KeymillDatabaseUnreachable"}', value: 1}
          - {labels: '{alertname="KeymillDatabaseWentBack"}', value: 1}
          - {labels: '{alertname="KeymillClockSkew"}', value: 1}
          - {labels: '{alertname="KeymillWorkerUnhealthy"}', value: 1}
          - {labels: '{alertname="KeymillServerErrors"}', value: 1}
          - {labels: '{alertname="KeymillOverloaded"}', value: 1}
          - {labels: '{alertname="KeymillCallsWaitForWorkers"}', value: 1}
          - {labels: '{alertname="KeymillManyDenials"}', value: 1}
          - {labels: '{alertname="KeymillIssuerFailing"}', value: 1}
          - {labels: '{alertname="KeymillAuditFailing"}', value: 1}
          - {labels: '{alertname="KeymillAuditNotShipped"}', value: 1}
  - name: no metrics at all is an outage
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="KeymillUnavailable"}', value: 1}
