#!/bin/bash
# Runs the scenario $3 on the image in the folder $1, with the disk $2 at /mnt. The console goes to the file $4.
# The guest has no network, and what it writes is thrown away.
set -euo pipefail
image=$1 files=$2 scenario=$3 log=$4
time_limit=15m

results=$(mktemp)
trap 'rm "$results"' EXIT
if ! timeout --foreground $time_limit qemu-system-x86_64 -accel tcg -smp 1 -m 1G -nic none -nodefaults -display none \
	-kernel "$image/kernel" -initrd "$image/initrd" -append "root=/dev/vda rw console=ttyS0 quiet edgeban_scenario=$scenario" \
	-snapshot -drive "file=$image/disk,format=raw,if=virtio" -drive "file=$files,format=raw,if=virtio" \
	-device virtio-rng-pci -serial "file:$log" -serial file:/dev/stdout </dev/null |
	tee "$results" | sed -u '/^finished$/d'; then
	echo "FAIL $scenario: qemu failed, or took over $time_limit"
	exit 1
fi
if ! grep -qx finished "$results"; then
	echo "FAIL $scenario: it did not reach its end"
	exit 1
fi
! grep -q ^FAIL "$results"
