# shellcheck shell=bash
# A check that fails lets the scenario go on. Any other command that fails ends it.

# check CLAIM COMMAND... prints one line, and what the command said if it failed.
check() {
	local claim=$1 output
	shift
	echo "== $claim (at $SECONDS s)"
	if output=$("$@" 2>&1); then
		echo "ok   $SCENARIO: $claim" >&3
	else
		echo "FAIL $SCENARIO: $claim" >&3
		tail -n 15 <<<"$output" | sed 's/^/     /' >&3
	fi
	echo "$output"
}

# A subshell passes its failure on, so only the scenario's own shell reports it.
step_failed() {
	[ "$BASH_SUBSHELL" != 0 ] || echo "FAIL $SCENARIO: $1" >&3
}

# eventually COMMAND... tries for a minute.
eventually() {
	local end=$((SECONDS + 60))
	while ((SECONDS < end)); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.5
	done
	"$@"
}

# prints PATTERN COMMAND... holds if the command succeeds, and a line of its output matches.
prints() {
	local output
	output=$("${@:2}" 2>&1) || { echo "$output" && return 1; }
	echo "$output"
	grep -Eq -- "$1" <<<"$output"
}

# never_prints PATTERN COMMAND... holds if the command succeeds, and no line matches.
never_prints() {
	local output
	output=$("${@:2}" 2>&1) || { echo "$output" && return 1; }
	! grep -E -- "$1" <<<"$output"
}

# equal WANT GOT
equal() {
	echo "want $1, got $2"
	[ "$1" = "$2" ]
}
