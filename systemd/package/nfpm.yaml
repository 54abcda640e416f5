# The Makefile sets the variables, and stages the files with "make install".
name: edgeban
arch: ${GOARCH}
version: ${VERSION}
version_schema: none
section: net
maintainer: The edgeban project
homepage: https://github.com/edgeban/edgeban
description: |-
  Bans the clients that keep abusing nginx
  Reads nginx's logs, drops abusive clients in nftables, shares bans through
  Redis, and guards login and API routes with a rate-limiting proxy.
# Only removal needs the nft command.
depends: [nftables]
umask: 0o022
contents:
  - {src: dist/stage/usr, dst: /usr, type: tree}
  - {src: systemd/package/sysusers.conf, dst: /usr/lib/sysusers.d/edgeban.conf}
  - {src: systemd/edgeban.conf, dst: /etc/edgeban/edgeban.conf, type: config|noreplace}
  - {dst: /etc/edgeban/jail.d, type: dir}
  - {dst: /etc/edgeban/filter.d, type: dir}
  - {dst: /etc/edgeban/limit.d, type: dir}
  - {dst: /etc/edgeban/rules.d, type: dir}
scripts:
  postinstall: systemd/package/postinstall.sh
  preremove: systemd/package/preremove.sh
  postremove: systemd/package/postremove.sh
