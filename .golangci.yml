version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocyclo:
      min-complexity: 20
    errcheck:
      exclude-functions:
        - fmt.Fprintln
        - fmt.Fprintf
        - fmt.Fprint
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: cmd, internal, limiter and banner, detector.
    depguard:
      rules:
        detector:
          files: ["**/detector/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
          deny:
            - {pkg: os, desc: the detector knows no files}
            - {pkg: net, desc: the detector knows no network}
        public:
          files: ["**/banner/**", "**/limiter/**", "!$test"]
          deny:
            - pkg: github.com/edgeban/edgeban/internal
              desc: public packages stand without the daemon
        limiter:
          files: ["**/limiter/**", "!$test"]
          deny:
            - pkg: github.com/edgeban/edgeban/banner
              desc: the limiter is told who is banned
        ledger:
          files: ["**/banner/**", "!$test"]
          deny:
            - pkg: github.com/edgeban/edgeban/limiter
              desc: the ledger knows nothing of HTTP
            - pkg: net/http
              desc: the ledger knows nothing of HTTP
        commands:
          files: ["**/cmd/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/banner/nft, desc: commands ask the daemon}
            - {pkg: github.com/edgeban/edgeban/internal/cluster, desc: commands ask the daemon}
            - {pkg: github.com/edgeban/edgeban/internal/tailer, desc: commands ask the daemon}
        kernel:
          files: ["!**/banner/nft/**", "!**/test/**"]
          deny:
            - {pkg: github.com/google/nftables, desc: only banner/nft touches the firewall}
        disk:
          files: ["!**/internal/store/**"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: only the store knows the state file}
        readers:
          files: ["**/internal/tailer/**", "**/internal/nginxlog/**", "**/internal/jail/**", "**/internal/client/**"]
          deny:
            - pkg: github.com/edgeban/edgeban/banner
              desc: reading logs knows nothing of bans
        store:
          files: ["**/internal/store/**"]
          deny:
            - pkg: github.com/edgeban/edgeban/internal/cluster
              desc: disk and Redis meet only in the ledger
        cluster:
          files: ["**/internal/cluster/**"]
          deny:
            - pkg: github.com/edgeban/edgeban/internal/store
              desc: disk and Redis meet only in the ledger
        wiring:
          files: ["**/internal/**", "!**/internal/daemon/**"]
          deny:
            - pkg: github.com/edgeban/edgeban/internal/daemon
              desc: only commands start the daemon
  exclusions:
    rules:
      - linters: [errcheck]
        source: "defer .*\\.Close\\(\\)"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/edgeban/edgeban]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
