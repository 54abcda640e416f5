PREFIX ?= /usr/local
DESTDIR ?=
GOLANGCI_LINT ?= golangci-lint

.PHONY: build install lint test bench demo clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags=-s -o bin/edgeban ./cmd/edgeban

# Only built if missing, so that "sudo make install" needs no Go in root's PATH.
bin/edgeban:
	$(MAKE) build

install: bin/edgeban
	install -D -m 755 bin/edgeban $(DESTDIR)$(PREFIX)/bin/edgeban
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/edgeban/nginx systemd/nginx/*
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/edgeban/limit.d systemd/limit.d/*
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system
	sed 's|/usr/bin/edgeban|$(PREFIX)/bin/edgeban|' systemd/edgeban.service > $(DESTDIR)$(PREFIX)/lib/systemd/system/edgeban.service

lint:
	go vet ./...
	$(GOLANGCI_LINT) run ./...

test:
	@test/needs.sh nginx nftables iproute2 logrotate systemd redis-server fail2ban libnginx-mod-http-modsecurity tzdata chromium prometheus
	test/privileged.sh go test -count=1 -parallel 4 $(TESTFLAGS) ./...

BENCH ?= .
bench:
	@test/needs.sh nginx nftables iproute2 redis-server fail2ban wrk libnginx-mod-http-lua lua-nginx-redis
	test/privileged.sh go test -run '^$$' -bench '$(BENCH)' -benchtime 5x -timeout 1h ./test/bench

demo: build
	@test/needs.sh nginx nftables iproute2 curl
	@test/privileged.sh test/demo.sh bin/edgeban

clean:
	rm -rf bin dist
