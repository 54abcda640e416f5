# edgeban's own alerts at their defaults, for those who alert from Prometheus. Each fires once for a job,
# so give each cluster a job of its own.
groups:
  - name: edgeban
    rules:
      # Every host hears of every ban, so hosts are not summed. The second count is for hosts that lack the first.
      - record: job:edgeban_bans:increase5m
        expr: |
          max by (job) (increase(edgeban_banned_clients_total[5m]))
          or max by (job) (sum by (job, instance) (increase(edgeban_bans_total{jail!="manual"}[5m])))
      - record: job:edgeban_failed_logins:increase5m
        expr: |
          sum by (job) (
            increase(edgeban_failed_logins_total[5m])
            or increase(edgeban_strikes_total{jail=~"nginx-login|nginx-http-auth"}[5m])
          )

      - alert: EdgebanBanSpike
        expr: |
          job:edgeban_bans:increase5m >= 20
          unless job:edgeban_bans:increase5m < 5 * avg_over_time(job:edgeban_bans:increase5m[1h] offset 5m)
        labels: {severity: warning}
        annotations: {summary: '{{ $value | printf "%.0f" }} bans in 5m, far more than usual'}
      - alert: EdgebanFailedLoginSpike
        expr: |
          job:edgeban_failed_logins:increase5m >= 100
          unless job:edgeban_failed_logins:increase5m < 5 * avg_over_time(job:edgeban_failed_logins:increase5m[1h] offset 5m)
        labels: {severity: warning}
        annotations: {summary: '{{ $value | printf "%.0f" }} failed logins in 5m, far more than usual'}
      - alert: EdgebanRepeatOffender
        expr: sum by (job) (increase(edgeban_repeat_bans_total[5m])) > 0
        labels: {severity: info}
        annotations: {summary: a client is banned again and again}
      - alert: EdgebanRouteRefusing
        expr: |
          sum by (job, route) (increase(edgeban_requests_total{outcome="refused"}[5m]))
            / sum by (job, route) (increase(edgeban_requests_total[5m])) > 0.05
          and sum by (job, route) (increase(edgeban_requests_total{outcome="refused"}[5m])) >= 50
        labels: {severity: warning}
        annotations: {summary: 'route {{ $labels.route }} refuses {{ $value | humanizePercentage }} of its requests'}
      - alert: EdgebanCrowd
        expr: max by (job) (edgeban_crowd) > 0
        labels: {severity: warning}
        annotations: {summary: far more addresses are visiting than is usual}

      - alert: EdgebanBansLeaking
        expr: sum by (job) (increase(edgeban_ban_leaks_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: banned clients are being served}
      - alert: EdgebanLogUnreadable
        expr: sum by (job) (edgeban_problems{kind=~"log_missing|log_unreadable"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: a log is missing or cannot be read}
      - alert: EdgebanLogUnparsed
        expr: sum by (job) (edgeban_problems{kind=~"log_unparsed|log_mismatch"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: a log is not understood}
      - alert: EdgebanRedisLost
        expr: count by (job) (edgeban_cluster_connected == 0)
        for: 1m
        labels: {severity: warning}
        annotations: {summary: '{{ $value }} hosts are out of touch with Redis'}
      - alert: EdgebanFirewallFailing
        expr: sum by (job) (edgeban_problems{kind="firewall"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: bans do not reach the kernel}
      - alert: EdgebanStoreFailing
        expr: sum by (job) (edgeban_problems{kind="store"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: 'the state cannot be written, or was damaged'}

      # What a daemon cannot say of itself.
      - alert: EdgebanDown
        expr: count by (job) (up == 0 and on (job, instance) last_over_time(edgeban_build_info[1d]))
        for: 2m
        labels: {severity: critical}
        annotations: {summary: '{{ $value }} daemons do not answer'}
