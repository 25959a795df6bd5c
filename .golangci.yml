version: "2"
run:
  build-tags: [vm, full, bench]
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # Only the effects themselves, and the packages that connect them to the rest, may touch a machine.
        pure:
          files:
            - "**/modules/kube_netprep/internal/**"
            - "!**/internal/{host,probe,run,command,generate}/**"
            - "!$test"
          deny:
            - {pkg: kube_netprep/modules/kube_netprep/internal/host, desc: a pure package touches no machine}
            - {pkg: kube_netprep/modules/kube_netprep/internal/probe, desc: a pure package sends no packet}
            - {pkg: kube_netprep/modules/kube_netprep/internal/run$, desc: a pure package touches no machine}
            - {pkg: os/exec, desc: a pure package starts no program}
    staticcheck:
      checks: [all]
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
