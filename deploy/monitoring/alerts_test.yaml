# For promtool. In each case all is well at five minutes, and then one thing goes wrong.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sallyport", instance="policy"}', values: '1x5 0x30'}
      - {series: 'up{job="other"}', values: '0x36'}
    alert_rule_test:
      - {alertname: SallyportServiceDown, eval_time: 5m}
      - alertname: SallyportServiceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, job: sallyport, instance: policy}
            exp_annotations: {summary: "policy does not answer."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_calls_total{outcome="fault"}', values: '0x5 1+1x30'}
      - {series: 'sallyport_calls_total{outcome="denied"}', values: '0+9x36'}
    alert_rule_test:
      - {alertname: SallyportFaults, eval_time: 5m}
      - alertname: SallyportFaults
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Calls are refused because they cannot be judged or recorded. The gateway's log has the cause."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_calls_total{tenant="acme", server="bank", outcome="not_sent"}', values: '0x5 5+5x30'}
      - {series: 'sallyport_calls_total{tenant="acme", server="bank", outcome="denied"}', values: '0+99x36'}
      - {series: 'sallyport_calls_total{tenant="acme", server="wiki", outcome="not_sent"}', values: '0+1x36'}
      - {series: 'sallyport_calls_total{tenant="acme", server="wiki", outcome="answered"}', values: '0+9x36'}
    alert_rule_test:
      - {alertname: SallyportServerFailing, eval_time: 5m}
      - alertname: SallyportServerFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, tenant: acme, server: bank}
            exp_annotations: {summary: "Over a quarter of the calls to bank of acme get no answer."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_drifted_servers', values: '0x5 1x30'}
    alert_rule_test:
      - {alertname: SallyportDrift, eval_time: 5m}
      - alertname: SallyportDrift
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A server has changed its tools, and takes no calls. See sallyport server list."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_sealer_lag_seconds', values: '1x5 60+60x30'}
    alert_rule_test:
      - {alertname: SallyportSealerBehind, eval_time: 5m}
      - alertname: SallyportSealerBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Rows of the audit log have waited over a minute for their seals."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_waiting_notices', values: '1x30'}
    alert_rule_test:
      - {alertname: SallyportNoticesWaiting, eval_time: 5m}
      - alertname: SallyportNoticesWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Notices are not getting through. See sallyport notify list."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_service_certificate_end_seconds{instance="gateway"}', values: '2000000x30'}
      - {series: 'sallyport_public_certificate_end_seconds{instance="gateway"}', values: '605200x30'}
    alert_rule_test:
      - {alertname: SallyportCertificateEnds, eval_time: 5m}
      - alertname: SallyportCertificateEnds
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, instance: gateway}
            exp_annotations: {summary: "A certificate of gateway ends within a week."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_disk_free_bytes', values: '9000000000x5 1000000000x30'}
    alert_rule_test:
      - {alertname: SallyportDiskLow, eval_time: 5m}
      - alertname: SallyportDiskLow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "The private database's disk has less than 2 GiB free."}

  - interval: 1m
    input_series:
      - {series: 'sallyport_failed_archives', values: '0x5 1x30'}
    alert_rule_test:
      - {alertname: SallyportArchivesFailing, eval_time: 5m}
      - alertname: SallyportArchivesFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The retention cannot archive a log, so the database keeps growing. The gateway's log has the cause."}
