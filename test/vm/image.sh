#!/bin/bash
# Builds Debian's release $1 into the folder $2, as a disk, a kernel and an initrd. It needs root.
set -euo pipefail
suite=$1 image=$2
packages=(
	systemd-sysv udev dbus linux-image-cloud-amd64 iproute2 procps sudo make curl ca-certificates python3
	nginx nftables logrotate openssh-server openssh-client sshpass postfix libsasl2-modules fail2ban
)
# Where apt knows no mirror of Debian, as on Ubuntu, mmdebstrap takes its own.
# shellcheck disable=SC2016 # apt fills it in
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root
echo "Building an image of Debian $suite, which later runs use again."
mmdebstrap --quiet --variant=minbase --architectures=amd64 --include="${packages[*]}" "$suite" "$root" ${mirror:+"$mirror"}

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo '/dev/vdb /mnt ext4 defaults' >"$root/etc/fstab"
cat >"$root/etc/systemd/system/scenario.service" <<-EOF
	[Unit]
	After=multi-user.target
	RequiresMountsFor=/mnt
	SuccessAction=poweroff-force
	FailureAction=poweroff-force
	[Service]
	ExecStart=/mnt/test/vm/guest/main.sh
	StandardOutput=tty
	[Install]
	WantedBy=multi-user.target
EOF
systemctl --quiet --root "$root" enable scenario.service
# Emulation is slow, so a scenario starts what it needs. A login prompt would take the console.
systemctl --quiet --root "$root" disable ssh.service postfix.service fail2ban.service
systemctl --quiet --root "$root" mask getty.target timers.target e2scrub_reap.service

mkdir "$work/image"
cp "$root"/boot/vmlinuz-* "$work/image/kernel"
cp "$root"/boot/initrd.img-* "$work/image/initrd"
mkfs.ext4 -q -d "$root" "$work/image/disk" 2G >/dev/null
chmod -R a+rX "$work/image"
chown -R --reference="$(dirname "$image")" "$work/image"
mv "$work/image" "$image"
