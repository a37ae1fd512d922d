version: "2"
run:
  build-tags: [bench, conformance, injection, interop, manifests, planted, python, stores, upgrade, uv, vault]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      allow-unused: true
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error, float-compare, encoded-compare]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A gateway carries what the earlier revisions of MCP still use.
      - {linters: [staticcheck], text: "SA1019: .* deprecated as of protocol version"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
