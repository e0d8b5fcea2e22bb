# Prometheus alert rules. They expect the coordinators' /metrics under job="keymill", as the chart's ServiceMonitor gives.
groups:
  - name: keymill
    rules:
      - alert: KeymillUnavailable
        expr: max by (namespace) (keymill_ready) == 0 or absent(keymill_ready)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No coordinator can serve. Each one's /readyz says why.
      - alert: KeymillCoordinatorDown
        expr: up{job="keymill"} == 0 or keymill_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The coordinator {{ $labels.instance }} is down or not ready.
      - alert: KeymillCoordinatorDegraded
        expr: keymill_degraded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some operations on data fail at {{ $labels.instance }}. Its /readyz says why.
      - alert: KeymillPoolWithoutWorkers
        expr: max by (namespace, backend, group) (keymill_pool_ready_workers) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker serves the {{ $labels.backend }} keys {{ $labels.group }}.
      # Cached keys serve for --max-staleness, 5 minutes by default, so this leaves time to act.
      - alert: KeymillDatabaseUnreachable
        expr: keymill_database_staleness_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost PostgreSQL, and will stop serving when its caches are too old."
      - alert: KeymillDatabaseWentBack
        expr: increase(keymill_database_rollbacks_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The database went back in time. Acknowledged keys or revocations may be missing.
      - alert: KeymillClockSkew
        expr: abs(keymill_clock_skew_seconds) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} differs from PostgreSQL's. Set both by NTP."
      - alert: KeymillWorkerUnhealthy
        expr: max by (namespace, worker, worker_node, backend) (keymill_worker_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.backend }} worker on {{ $labels.worker_node }} is drained or unhealthy.
      - alert: KeymillServerErrors
        expr: >
          sum by (namespace) (rate(keymill_calls_total{code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|DATA_LOSS|UNKNOWN"}[5m]))
          / sum by (namespace) (rate(keymill_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls fail through no fault of their callers.
      - alert: KeymillOverloaded
        expr: >
          sum by (namespace) (rate(keymill_calls_total{code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (namespace) (rate(keymill_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of calls are refused for load or a rate limit.
      - alert: KeymillCallsWaitForWorkers
        expr: >
          sum by (namespace) (rate(keymill_queue_wait_seconds_total[5m]))
          / sum by (namespace) (rate(keymill_dispatched_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls wait over 100 ms for a worker on average. Add workers.
      - alert: KeymillManyDenials
        expr: sum by (namespace) (rate(keymill_denials_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls keep being refused for their token or policy. See `kmsctl audit list`.
      - alert: KeymillIssuerFailing
        expr: max by (namespace) (keymill_issuers_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An issuer's keys cannot be fetched, so its logins will fail once it rotates them. See `kmsctl issuer list`.
      - alert: KeymillAuditFailing
        expr: keymill_audit_failing == 1 or increase(keymill_audit_lost_records_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit records."
      - alert: KeymillAuditNotShipped
        expr: keymill_audit_shipping_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot ship the audit log. Its records wait in the database."
