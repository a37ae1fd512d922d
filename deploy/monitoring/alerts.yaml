# Prometheus rules for Sallyport. They expect each --monitor address to be scraped under a job whose name starts with sallyport.
groups:
  - name: sallyport
    rules:
      - alert: SallyportServiceDown
        expr: up{job=~"sallyport.*"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} does not answer."}

      - alert: SallyportFaults
        expr: sum(rate(sallyport_calls_total{outcome="fault"}[2m])) > 0
        for: 3m
        labels: {severity: page}
        annotations: {summary: "Calls are refused because they cannot be judged or recorded. The gateway's log has the cause."}

      - alert: SallyportServerFailing
        expr: |
          sum by (tenant, server) (rate(sallyport_calls_total{outcome=~"not_sent|outcome_unknown"}[5m]))
            / sum by (tenant, server) (rate(sallyport_calls_total{outcome!~"denied|held|fault"}[5m])) > 0.25
        for: 3m
        labels: {severity: warning}
        annotations: {summary: "Over a quarter of the calls to {{ $labels.server }} of {{ $labels.tenant }} get no answer."}

      - alert: SallyportDrift
        expr: max(sallyport_drifted_servers) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A server has changed its tools, and takes no calls. See sallyport server list."}

      - alert: SallyportSealerBehind
        expr: max(sallyport_sealer_lag_seconds) > 60
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Rows of the audit log have waited over a minute for their seals."}

      - alert: SallyportNoticesWaiting
        expr: max(sallyport_waiting_notices) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Notices are not getting through. See sallyport notify list."}

      - alert: SallyportCertificateEnds
        expr: min by (instance) ({__name__=~"sallyport_(service|public)_certificate_end_seconds"}) - time() < 7 * 86400
        for: 10m
        labels: {severity: page}
        annotations: {summary: "A certificate of {{ $labels.instance }} ends within a week."}

      - alert: SallyportDiskLow
        expr: sallyport_disk_free_bytes < 2 * 2 ^ 30
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The private database's disk has less than 2 GiB free."}

      - alert: SallyportArchivesFailing
        expr: max(sallyport_failed_archives) > 0
        labels: {severity: warning}
        annotations: {summary: "The retention cannot archive a log, so the database keeps growing. The gateway's log has the cause."}
