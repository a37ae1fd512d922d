TOOLS := .tools/bin
BUF := proto/tools/node_modules/.bin/buf
RUNNER_LIBRARIES := services/proxy/internal/program/libraries
SQLC_VERSION := v1.31.1
CONDA_TOOLS := golangci-lint=2.12.2
# The conformance suite and the real clients need a newer Node than the rest.
NODE22 := .tools/node22/bin
UV := .tools/uv/bin
DEPLOY_TOOLS := .tools/deploy/bin
VAULT := .tools/vault/bin
APIDIFF_VERSION := v0.0.0-20261113113407-e3970619a1a4
# The latest release. Its data, its programs and its interfaces must go on working.
RELEASED_COMMIT := b556f31
RELEASED_SOURCE := .tools/released/$(RELEASED_COMMIT)
RELEASED := .tools/released/sallyport
# make check vets everything once.
GO_TEST := go test -count=1 -vet=off
# A black-box test spends much of its time waiting, so more of them run at once than a small machine has cores.
E2E_TEST := $(GO_TEST) -timeout 40m -parallel $(shell cores=$$(getconf _NPROCESSORS_ONLN); echo $$((cores > 4 ? cores : 4)))
SPLIT_TESTS = $(shell grep '^Test' e2e/split.txt)

.PHONY: build demo run test test-split test-upgrade test-uvx test-vault conformance interop harness generate deps clean
.PHONY: check check-compatible check-deploy check-platforms

build:
	go build -o bin/sallyport ./services/cmd/sallyport

include deploy/python/python.mk

demo: deps build
	@go run ./deploy/demo

run: deps build
	@go run ./deploy/demo -stay

test: e2e/clients/node_modules harness
	@sh deploy/deps.sh tests
	cd e2e/clients && npm run --silent build
	$(GO_TEST) -race ./...
	$(GO_TEST) -run AFewTimesTheArgumentsSize ./services/policy/internal/chain
	$(E2E_TEST) ./e2e/...

# The black-box tests that e2e/split.txt lists, against a deployment with each service in its own process and two gateways.
test-split: e2e/clients/node_modules harness
	cd e2e/clients && npm run --silent build
	@for name in $(SPLIT_TESTS); do grep -q "^func $$name(" e2e/*_test.go || \
		{ echo "e2e/split.txt lists $$name, and there is no such test: rename it there too." >&2; exit 1; }; done
	SALLYPORT_E2E_SPLIT=1 $(E2E_TEST) -run "^($$(grep '^Test' e2e/split.txt | paste -sd '|' -))$$" ./e2e

test-upgrade: $(RELEASED) | deps
	$(E2E_TEST) -tags upgrade ./e2e/upgrade

check: $(TOOLS)/golangci-lint e2e/clients/node_modules generate harness \
		check-compatible check-deploy check-platforms conformance test-upgrade test-uvx test-vault test-python test-stores test-alerts
	$(BUF) lint
	$(BUF) format --diff --exit-code --path proto/sallyport
	go vet work
	$(TOOLS)/golangci-lint run ./... ./e2e/...
	cd e2e/clients && npm run --silent check
	GOWORK=off go mod tidy -diff
	@test -z "$$(git status --porcelain -- gen docs/api-reference.md 'services/*/internal/store' '*/libraries.cjs' '*.templ' '*_templ.go')" || \
		{ echo "Generated code is not current: commit what make generate wrote." >&2; exit 1; }

check-compatible: proto/tools/node_modules $(TOOLS)/apidiff | $(RELEASED_SOURCE)
	sh deploy/compatible.sh $(RELEASED_SOURCE) $(BUF) $(abspath $(TOOLS)/apidiff)

check-platforms:
	go run ./deploy/platforms darwin/arm64 windows/amd64

conformance: $(NODE22)/node e2e/conformance/node_modules
	PATH="$(abspath $(NODE22)):$$PATH" $(GO_TEST) -tags conformance ./e2e/conformance

# Real clients and servers, at the versions in e2e/interop/package.json.
interop: e2e/interop/node_modules
	@sh deploy/deps.sh interop
	PATH="$(abspath $(NODE22)):$$PATH" $(E2E_TEST) -tags interop ./e2e/interop

# Only Claude Code needs its install script. The others' would download or compile add-ons that no test uses.
e2e/interop/node_modules: e2e/interop/package-lock.json | $(NODE22)/node
	cd $(@D) && PATH="$(abspath $(NODE22)):$$PATH" npm ci --no-audit --no-fund --ignore-scripts
	cd $(@D) && PATH="$(abspath $(NODE22)):$$PATH" npm rebuild @anthropic-ai/claude-code
	@touch $@

test-uvx: $(UV)/uv | deps
	PATH="$$PATH:$(abspath $(UV))" $(GO_TEST) -tags uv -run Uv ./services/proxy/internal/program

.PHONY: bench injection faults planted fuzz release
# It takes about 30 minutes, ten of them the soak. Run it on a machine that is otherwise idle.
bench: $(RELEASED) e2e/clients/node_modules | deps
	go test -count=1 -timeout 60m -tags bench -v ./e2e/bench
	go test -run '^$$' -bench GraphSize -benchtime 300x ./e2e

# RUNS is a folder of AgentDojo's recorded runs; see docs/conversations.md.
CONFIG ?= deploy/injection/sallyport.yaml
injection: | deps
	@test -d "$(RUNS)" || { echo "Name a folder of recorded runs: make injection RUNS=DIR" >&2; exit 1; }
	go test -count=1 -timeout 30m -tags injection -v ./e2e/injection -runs "$$(cd "$(RUNS)" && pwd)" -config "$(abspath $(CONFIG))"

SEED ?= 1
KILLS ?= 1000
# It takes about an hour and a half.
faults: | deps
	go test -count=1 -timeout 240m -v ./e2e/faults -kills $(KILLS) -seed $(SEED)

# Builds the product with one bug at a time, and requires that the fault harness names it.
planted: | deps
	go test -count=1 -timeout 60m -tags planted -v ./e2e/planted

FUZZTIME ?= 30s
fuzz:
	grep -r -o '^func Fuzz[A-Za-z]*' pkg | while IFS=' :' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit; done

PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 darwin/amd64 windows/amd64
release:
	sh deploy/release.sh $(PLATFORMS)

# This starts nothing. test-boot and test-compose do.
check-deploy: $(DEPLOY_TOOLS)/helm
	$(DEPLOY_TOOLS)/helm lint --strict deploy/helm/sallyport
	PATH="$(abspath $(DEPLOY_TOOLS)):$$PATH" $(GO_TEST) -tags manifests -run Manifest ./services/cmd/sallyport/internal/cli

# Building the example checks its types, and those of gen/ts.
harness: deploy/harness/node_modules
	cd deploy/harness && npm run --silent build

test-vault: $(VAULT)/vault | deps
	PATH="$(abspath $(VAULT)):$$PATH" $(GO_TEST) -tags vault ./e2e/vault

# PostgreSQL's oldest and newest versions with no superuser, PgBouncer, and Redis with TLS, as a cluster and as a sentinel.
.PHONY: test-stores test-boot test-compose test-alerts
test-stores: .tools/postgres14 .tools/postgres18
	@sh deploy/deps.sh stores
	$(E2E_TEST) -tags stores ./e2e/stores

.tools/postgres%:
	micromamba create --yes --quiet --prefix $(abspath $@) --override-channels --channel conda-forge postgresql=$*

# Starts the systemd units in an emulated Debian. It needs root on Debian, and takes about 12 minutes.
test-boot: $(UV)/uv
	CGO_ENABLED=0 go build -trimpath -o .tools/boot/sallyport ./services/cmd/sallyport
	sh deploy/boot/run.sh .tools/boot/sallyport

# Builds the image, and starts the Compose file with Podman in that same machine.
test-compose: $(UV)/uv
	CGO_ENABLED=0 go build -trimpath -o .tools/boot/sallyport ./services/cmd/sallyport
	sh deploy/boot/compose.sh .tools/boot/sallyport

test-alerts: $(TOOLS)/promtool
	$(TOOLS)/promtool test rules deploy/monitoring/alerts_test.yaml

# The package is only unpacked, since installing it would start a Prometheus. Newer Debians have promtool in one of its own.
$(TOOLS)/promtool:
	mkdir -p .tools/promtool $(TOOLS)
	cd .tools/promtool && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } && dpkg -x *.deb .
	ln -sf ../promtool/usr/bin/promtool $@

generate: proto/tools/node_modules $(RUNNER_LIBRARIES)/node_modules $(TOOLS)/sqlc
	$(BUF) generate
	$(BUF) build -o - | go run ./proto/tools/reference >docs/api-reference.md
	$(TOOLS)/sqlc generate -f services/sqlc.yaml
	cd $(RUNNER_LIBRARIES) && npm run --silent build
	go tool templ fmt services/console
	go tool templ generate -path services/console

deps:
	@sh deploy/deps.sh

clean:
	rm -rf bin dist .tools */*/node_modules $(RUNNER_LIBRARIES)/node_modules

%/node_modules: %/package-lock.json | deps
	cd $* && npm ci --no-audit --no-fund
	@touch $@

$(TOOLS)/sqlc:
	CGO_ENABLED=0 GOBIN=$(abspath $(TOOLS)) go install github.com/sqlc-dev/sqlc/cmd/sqlc@$(SQLC_VERSION)

$(TOOLS)/apidiff:
	GOBIN=$(abspath $(TOOLS)) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

# It gets its name last, so that an interrupted run leaves no part of a tree under that name.
$(RELEASED_SOURCE):
	@git cat-file -e '$(RELEASED_COMMIT)^{commit}' 2>/dev/null || \
		{ echo "This needs the released commit $(RELEASED_COMMIT): use a git clone, or run: git fetch --unshallow" >&2; exit 1; }
	rm -rf $(@D) && mkdir -p $@.new
	git archive --output $@.tar $(RELEASED_COMMIT)
	tar -xf $@.tar -C $@.new && rm $@.tar
	mv $@.new $@

$(RELEASED): $(RELEASED_SOURCE)
	GOWORK=off go build -C $(RELEASED_SOURCE) -buildvcs=false -o $(abspath $@) ./services/cmd/sallyport

$(TOOLS)/golangci-lint:
	@command -v micromamba >/dev/null || { echo "make check gets its linters with micromamba: install that first." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath .tools/conda) --override-channels --channel conda-forge $(CONDA_TOOLS)
	mkdir -p $(TOOLS) && ln -sf ../conda/bin/golangci-lint $@

$(NODE22)/node:
	micromamba create --yes --quiet --prefix $(abspath .tools/node22) --override-channels --channel conda-forge nodejs=22

$(UV)/uv:
	micromamba create --yes --quiet --prefix $(abspath .tools/uv) --override-channels --channel conda-forge uv

$(DEPLOY_TOOLS)/helm:
	micromamba create --yes --quiet --prefix $(abspath .tools/deploy) --override-channels --channel conda-forge kubernetes-helm=4.2.0 docker-compose=5.5.1

$(VAULT)/vault:
	micromamba create --yes --quiet --prefix $(abspath .tools/vault) --override-channels --channel conda-forge vault=2.0.1
