#!/bin/bash
# Tests the package $1, in a new virtual machine for each of the scenarios that follow, or for all.
# Run it by "make test-vm". It keeps the image, the last release and each scenario's log in bin/vm.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
package=$1
scenarios=${*:2}
[ -n "$scenarios" ] || scenarios=$(basename -s .sh test/vm/scenarios/*.sh)
suite=${SUITE:-bookworm}
cache=$PWD/bin/vm
mkdir -p "$cache"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

image=$cache/$suite-$(sha256sum test/vm/image.sh | cut -c 1-8)
if [ ! -d "$image" ]; then
	rm -rf "${cache:?}/$suite"-*
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo test/vm/image.sh "$suite" "$image"
fi

commit=$(cat test/testdata/release/commit.txt)
release=$cache/release-$commit
if [ ! -d "$release" ]; then
	mkdir "$work/source" "$work/release"
	git archive "$commit" | tar -x -C "$work/source"
	make --silent -C "$work/source" deb GOARCH=amd64 VERSION=0.0.1 NFPM="$(realpath "$(command -v "$NFPM")")"
	mv "$work/source"/{dist,docs} "$work/release"
	mv "$work/release" "$release"
fi

# The guest gets this checkout as it is after "make deb", and the last release beside it.
mkdir -p "$work/files"/{bin,dist}
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/files"
cp "$package" "$work/files/dist"
dpkg-deb --fsys-tarfile "$package" | tar -x -C "$work/files/bin" --strip-components 3 ./usr/bin/edgeban
cp -r "$release" "$work/files/release"
mkfs.ext4 -q -d "$work/files" "$work/disk" 256M >/dev/null

status=0
for scenario in $scenarios; do
	if ! test/vm/boot.sh "$image" "$work/disk" "$scenario" "$cache/$scenario.log" | tee -a "$work/results"; then
		echo "     See bin/vm/$scenario.log."
		status=1
	fi
done
echo "$(grep -c ^ok "$work/results") passed, $(grep -c ^FAIL "$work/results") failed, in $SECONDS s"
exit $status
