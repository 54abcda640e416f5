PREFIX ?= /usr/local
DESTDIR ?=
GOLANGCI_LINT ?= golangci-lint
NFPM ?= bin/nfpm
GOARCH ?= $(shell go env GOHOSTARCH)
# A tag such as v1.2.0 gives 1.2.0, and later commits 1.2.0.3.gHASH. Before the first tag it is 0.0.COMMITS.
VERSION ?= $(or $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//; s/-/./g'),0.0.$(shell git rev-list --count HEAD))

.PHONY: build install deb rpm packages lint test test-vm record-release bench drill fuzz demo clean

BUILD = CGO_ENABLED=0 go build -trimpath
build:
	$(BUILD) -ldflags=-s -o bin/edgeban ./cmd/edgeban

# Only built if missing, so that "sudo make install" needs no Go in root's PATH.
bin/edgeban:
	$(MAKE) build

ROOT = $(DESTDIR)$(PREFIX)
install: bin/edgeban
	install -D -m 755 bin/edgeban $(ROOT)/bin/edgeban
	install -D -m 644 -t $(ROOT)/share/edgeban systemd/edgeban.conf internal/guard/page/page.html
	install -D -m 644 -t $(ROOT)/share/edgeban/nginx systemd/nginx/*
	install -D -m 755 -t $(ROOT)/share/edgeban systemd/package/fit-snippets.sh
	$(if $(DESTDIR),,systemd/package/fit-snippets.sh $(ROOT)/share/edgeban/nginx)
	for kind in limit.d rules.d jail.d; do install -D -m 644 -t $(ROOT)/share/edgeban/$$kind systemd/$$kind/* || exit; done
	install -D -m 644 -t $(ROOT)/share/edgeban/prometheus systemd/prometheus/alerts.yml systemd/prometheus/dashboard.json
	install -D -m 644 -t $(ROOT)/share/doc/edgeban docs/*.md
	install -D -m 644 internal/guard/page/sha256/LICENSE.txt $(ROOT)/share/doc/edgeban/js-sha256-license.txt
	gzip -9n < systemd/edgeban.8 | install -D -m 644 /dev/stdin $(ROOT)/share/man/man8/edgeban.8.gz
	sed 's|/usr/bin/edgeban|$(PREFIX)/bin/edgeban|' systemd/edgeban.service | install -D -m 644 /dev/stdin $(ROOT)/lib/systemd/system/edgeban.service
	bin/edgeban completion bash | install -D -m 644 /dev/stdin $(ROOT)/share/bash-completion/completions/edgeban
	bin/edgeban completion zsh | install -D -m 644 /dev/stdin $(ROOT)/share/zsh/$(ZSH_FOLDER)/_edgeban
	bin/edgeban completion fish | install -D -m 644 /dev/stdin $(ROOT)/share/fish/vendor_completions.d/edgeban.fish
ZSH_FOLDER = site-functions
deb: ZSH_FOLDER = vendor-completions

bin/nfpm:
	GOARCH= GOBIN=$(CURDIR)/bin go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# The completions come from this machine's own build, whatever GOARCH is.
deb rpm: $(NFPM)
	rm -rf dist/stage
	$(MAKE) --silent build install GOARCH= DESTDIR=dist/stage PREFIX=/usr ZSH_FOLDER=$(ZSH_FOLDER)
	GOARCH=$(GOARCH) $(BUILD) -ldflags='-s -X main.packageVersion=$(VERSION)' -o dist/stage/usr/bin/edgeban ./cmd/edgeban
	GOARCH=$(GOARCH) VERSION=$(VERSION) $(NFPM) package -f systemd/package/nfpm.yaml -p $@ -t dist
	rm -rf dist/stage

packages:
	for arch in amd64 arm64; do $(MAKE) deb GOARCH=$$arch && $(MAKE) rpm GOARCH=$$arch || exit; done

lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...

test: $(NFPM)
	@test/needs.sh nginx nftables iproute2 logrotate systemd redis-server fail2ban libnginx-mod-http-modsecurity tzdata chromium prometheus prometheus-alertmanager git \
		python3-systemd openssh-server openssh-client postfix libsasl2-modules curl firefox-esr php-fpm php php-mysql wordpress mariadb-server-core python3-django
	test/privileged.sh go test -count=1 -p 1 -parallel 4 $(TESTFLAGS) ./...

# Runs the package under a real systemd, in virtual machines. SCENARIOS names some of test/vm/scenarios.
test-vm:
	@test/needs.sh mmdebstrap debian-archive-keyring e2fsprogs qemu-system-x86 systemd git
	$(MAKE) --silent deb GOARCH=amd64
	NFPM=$(NFPM) test/vm/run.sh dist/edgeban_$(VERSION)_amd64.deb $(SCENARIOS)

# Records what the checkout in RELEASE offers, which make test then holds every later version to.
RELEASE ?= .
record-release:
	@test/needs.sh nftables iproute2 redis-server
	CGO_ENABLED=0 go build -C $(RELEASE) -o $(CURDIR)/bin/edgeban-release ./cmd/edgeban
	test/privileged.sh go test -count=1 -v ./test/release -record $(abspath $(RELEASE)) -binary $(CURDIR)/bin/edgeban-release
	git -C $(RELEASE) rev-parse HEAD > test/testdata/release/commit.txt

drill:
	@test/needs.sh nginx nftables iproute2 redis-server chromium firefox-esr git
	test/privileged.sh go test -count=1 -v ./test/drill

# make test runs the seeds. This runs each target for FUZZTIME.
FUZZTIME ?= 1m
fuzz:
	grep -rEo --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "$$(dirname $$file)" || exit; done

BENCH ?= .
ROUNDS ?= 5
bench: bin/crowdsec
	@test/needs.sh nginx nftables iproute2 redis-server fail2ban python3-pyinotify wrk libnginx-mod-http-lua lua-nginx-redis libnginx-mod-http-modsecurity modsecurity-crs
	test/privileged.sh go test -run '^$$' -bench '$(BENCH)' -benchtime $(ROUNDS)x -timeout 1h ./test/bench

# Unpacked and not installed, since its installer registers with an outside service.
bin/crowdsec:
	mkdir -p bin/debs
	cd bin/debs && apt-get download crowdsec crowdsec-firewall-bouncer
	for deb in bin/debs/*.deb; do dpkg -x $$deb $@; done

demo: build
	@test/needs.sh nginx nftables iproute2 curl
	@test/privileged.sh test/demo.sh bin/edgeban

clean:
	rm -rf bin dist
