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
    gocritic:
      enabled-checks: [initClause]
    # Imports run one way, as docs/architecture.md describes.
    depguard:
      rules:
        detector:
          files: ["**/detector/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/edgeban/edgeban/internal/evict
          deny:
            - {pkg: os, desc: "the detector knows no files"}
            - {pkg: net, desc: "the detector knows no network"}
        ledger:
          files: ["**/banner/**", "!$test"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal, desc: "the ledger stands without the daemon"}
            - {pkg: github.com/edgeban/edgeban/limiter, desc: "the ledger knows nothing of HTTP"}
            - {pkg: net/http, desc: "the ledger knows nothing of HTTP"}
        guards:
          files: ["**/limiter/**", "**/internal/guard/**", "**/internal/upstream/**", "**/internal/httpserver/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/edgeban/edgeban/detector
            - github.com/edgeban/edgeban/limiter/pathmatch
            - github.com/edgeban/edgeban/internal/guard
            - github.com/edgeban/edgeban/internal/upstream
            - github.com/edgeban/edgeban/internal/httpserver
            - github.com/edgeban/edgeban/internal/duration
            - github.com/edgeban/edgeban/internal/evict
            - github.com/edgeban/edgeban/internal/fairlock
            - github.com/edgeban/edgeban/internal/health
            - github.com/edgeban/edgeban/internal/percent
          deny:
            - {pkg: github.com/edgeban/edgeban, desc: "guards stand without the daemon, and are told who is banned"}
        guard-order:
          files: ["**/internal/guard/**", "!**/internal/guard/route/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/guard/route, desc: "a guard knows nothing of the routes that use it"}
        front:
          files: ["**/internal/**", "**/cmd/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/limiter$, desc: "limiter is for other programs: use the guards themselves"}
        sources:
          files: ["**/internal/source/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/edgeban/edgeban/internal/source
            - github.com/edgeban/edgeban/internal/health
            - github.com/edgeban/edgeban/internal/ini
            - github.com/edgeban/edgeban/internal/safetext
            - github.com/edgeban/edgeban/internal/clock
            - github.com/edgeban/edgeban/internal/evict
            - github.com/edgeban/edgeban/internal/serial
            - github.com/edgeban/edgeban/internal/unprivileged
          deny:
            - {pkg: github.com/edgeban/edgeban, desc: "a source knows nothing of what its lines say"}
        files:
          files: ["!**/internal/source/file/**"]
          deny:
            - {pkg: github.com/nxadm/tail, desc: "only source/file follows files"}
        parsers:
          files: ["**/internal/parse/**", "!$test"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/filter, desc: "a parser knows nothing of what an event means"}
        filters:
          files: ["**/internal/parse/**", "**/internal/filter/**", "**/internal/client/**", "!$test"]
          deny:
            - {pkg: github.com/edgeban/edgeban/banner, desc: "reading logs knows nothing of bans"}
            - {pkg: github.com/edgeban/edgeban/internal/jail, desc: "reading logs knows nothing of jails"}
            - {pkg: github.com/edgeban/edgeban/internal/pipeline, desc: "reading logs knows nothing of jails"}
        settings:
          files: ["**/internal/**", "!$test", "!**/internal/config/**", "!**/internal/daemon/**", "!**/internal/admin/**", "!**/internal/monitor/**", "!**/internal/inspect/**", "!**/internal/snippet/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/config, desc: "a package owns its settings, and config imports it"}
        commands:
          files: ["**/cmd/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/banner/nft, desc: "commands ask the daemon"}
            - {pkg: github.com/edgeban/edgeban/internal/cluster, desc: "commands ask the daemon"}
            - {pkg: github.com/edgeban/edgeban/internal/source, desc: "commands ask the daemon"}
            - {pkg: github.com/edgeban/edgeban/internal/admin, desc: "commands ask the daemon"}
        kernel:
          files: ["!**/banner/nft/**", "!**/test/**"]
          deny:
            - {pkg: github.com/google/nftables, desc: "only banner/nft touches the firewall"}
        disk:
          files: ["!**/internal/store/**"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: "only the store knows the state file"}
        store:
          files: ["**/internal/store/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/cluster, desc: "disk and Redis meet only in the ledger"}
        cluster:
          files: ["**/internal/cluster/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/store, desc: "disk and Redis meet only in the ledger"}
        wiring:
          files: ["**/internal/**", "!**/internal/daemon/**"]
          deny:
            - {pkg: github.com/edgeban/edgeban/internal/daemon, desc: "only commands start the daemon"}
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
