#!/bin/bash
# The guest runs this at each boot. Results go to the second serial port, and all else to the console.
# shellcheck source=/dev/null
set -Eeuo pipefail
# Scenarios change the firewall and the system's files, so this must fail on a real host.
SCENARIO=$(grep -oP 'edgeban_scenario=\K\S+' /proc/cmdline)
cd /mnt
stty -F /dev/ttyS1 -opost
exec 3>/dev/ttyS1
export DEBIAN_FRONTEND=noninteractive SYSTEMD_PAGER='' SYSTEMD_COLORS=0 TERM=dumb
for part in checks manual clients host; do
	source "test/vm/guest/$part.sh"
done

trap 'step_failed "${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND"' ERR
trap 'journalctl --boot --output short-monotonic --unit edgeban --unit nginx --unit ssh --unit "postfix*" | tail -n 200' EXIT
echo "# $SCENARIO: Linux $(uname -r), $(systemctl --version | sed -n 1p)" >&3
add_clients
source "test/vm/scenarios/$SCENARIO.sh"
echo finished >&3
