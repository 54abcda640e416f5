# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a flood is one spike for three hosts, and ends
    interval: 1m
    input_series:
      - {series: 'edgeban_bans_total{job="edge",instance="a",jail="nginx-429",origin="local"}', values: 0+1x70 270+1x30}
      - {series: 'edgeban_bans_total{job="edge",instance="b",jail="nginx-429",origin="cluster"}', values: 0+1x70 270+1x30}
      - {series: 'edgeban_bans_total{job="edge",instance="c",jail="nginx-429",origin="cluster"}', values: 0+1x70 270+1x30}
    alert_rule_test:
      - {alertname: EdgebanBanSpike, eval_time: 70m}
      - alertname: EdgebanBanSpike
        eval_time: 72m
        exp_alerts: [{exp_labels: {job: edge, severity: warning}, exp_annotations: {summary: '204 bans in 5m, far more than usual'}}]
      - {alertname: EdgebanBanSpike, eval_time: 80m}

  - name: a client that two jails ban counts once
    interval: 1m
    input_series:
      - {series: 'edgeban_bans_total{job="edge",instance="a",jail="nginx-429",origin="local"}', values: 0+0x70 12+0x20}
      - {series: 'edgeban_bans_total{job="edge",instance="a",jail="nginx-limit-req",origin="local"}', values: 0+0x70 12+0x20}
      - {series: 'edgeban_banned_clients_total{job="edge",instance="a"}', values: 0+0x70 12+0x20}
    alert_rule_test:
      - {alertname: EdgebanBanSpike, eval_time: 72m}

  - name: steady bans above the floor, and an imported list, are no spike
    interval: 1m
    input_series:
      - {series: 'edgeban_bans_total{job="edge",instance="a",jail="nginx-429",origin="local"}', values: 0+30x90}
      - {series: 'edgeban_bans_total{job="edge",instance="a",jail="manual",origin="manual"}', values: 0+0x70 9000+0x20}
    alert_rule_test:
      - {alertname: EdgebanBanSpike, eval_time: 72m}

  - name: failed logins add up over logs and routes
    interval: 1m
    input_series:
      - {series: 'edgeban_failed_logins_total{job="edge",instance="a",route="login"}', values: 0+0x70 60+0x9}
      - {series: 'edgeban_strikes_total{job="edge",instance="b",jail="nginx-login"}', values: 0+0x70 60+0x9}
      - {series: 'edgeban_strikes_total{job="edge",instance="b",jail="nginx-429"}', values: 0+0x60 900+0x19}
    alert_rule_test:
      - {alertname: EdgebanFailedLoginSpike, eval_time: 62m}
      - alertname: EdgebanFailedLoginSpike
        eval_time: 72m
        exp_alerts: [{exp_labels: {job: edge, severity: warning}, exp_annotations: {summary: '120 failed logins in 5m, far more than usual'}}]

  - name: only a route that refuses both many and a large share
    interval: 1m
    input_series:
      - {series: 'edgeban_requests_total{job="edge",route="login",outcome="allowed"}', values: 0+900x10}
      - {series: 'edgeban_requests_total{job="edge",route="login",outcome="refused"}', values: 0+100x10}
      - {series: 'edgeban_requests_total{job="edge",route="api",outcome="allowed"}', values: 0+960x10}
      - {series: 'edgeban_requests_total{job="edge",route="api",outcome="refused"}', values: 0+40x10}
      - {series: 'edgeban_requests_total{job="edge",route="quiet",outcome="refused"}', values: 0+1x10}
    alert_rule_test:
      - alertname: EdgebanRouteRefusing
        eval_time: 10m
        exp_alerts: [{exp_labels: {job: edge, route: login, severity: warning}, exp_annotations: {summary: route login refuses 10% of its requests}}]

  - name: faults that begin in the tenth minute
    interval: 1m
    input_series:
      - {series: 'edgeban_repeat_bans_total{job="edge",jail="nginx-429"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_crowd{job="edge"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_ban_leaks_total{job="edge"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_problems{job="edge",kind="log_unreadable"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_problems{job="edge",kind="log_unparsed"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_problems{job="edge",kind="firewall"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_problems{job="edge",kind="store"}', values: 0+0x9 1+0x5}
      - {series: 'edgeban_cluster_connected{job="edge",instance="a"}', values: 1+0x9 0+0x5}
      - {series: 'edgeban_cluster_connected{job="edge",instance="b"}', values: 1+0x9 0+0x5}
      - {series: 'edgeban_build_info{job="edge",instance="c"}', values: 1+0x9}
      - {series: 'up{job="edge",instance="c"}', values: 1+0x9 0+0x5}
      - {series: 'up{job="other",instance="d"}', values: 0+0x15}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 9m}
      - expr: count by (alertname) (ALERTS{alertstate="firing",job="edge"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="EdgebanRepeatOffender"}', value: 1}
          - {labels: '{alertname="EdgebanCrowd"}', value: 1}
          - {labels: '{alertname="EdgebanBansLeaking"}', value: 1}
          - {labels: '{alertname="EdgebanLogUnreadable"}', value: 1}
          - {labels: '{alertname="EdgebanLogUnparsed"}', value: 1}
          - {labels: '{alertname="EdgebanRedisLost"}', value: 1}
          - {labels: '{alertname="EdgebanFirewallFailing"}', value: 1}
          - {labels: '{alertname="EdgebanStoreFailing"}', value: 1}
          - {labels: '{alertname="EdgebanDown"}', value: 1}
