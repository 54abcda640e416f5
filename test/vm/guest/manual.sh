# shellcheck shell=bash
# Reads code out of the manual, so that what is tested is what is printed.

# block PAGE HEADING LANGUAGE [TEXT] prints the first such block under the heading, or the first with that text in it.
block() {
	if ! awk -v heading="$2" -v fence="\`\`\`$3" -v text="${4:-}" '
		!inside && /^```/ { inside = 1; wanted = section == heading && $0 == fence; code = ""; next }
		inside && /^```/ { inside = 0; if (wanted && (text == "" || index(code, text))) { found = 1; exit } }
		inside { code = code $0 "\n" }
		!inside && sub(/^#+ /, "") { section = $0 }
		END { if (!found) exit 1; printf "%s", code }
	' "$1"; then
		echo "FAIL $SCENARIO: $1 has no $3 block${4:+ with \"$4\"} under \"$2\"" >&3
		return 1
	fi
}

# run_block PAGE HEADING [TEXT] runs a block of commands. The guest has no Go, so the host has done the building.
run_block() {
	local commands
	commands=$(block "$1" "$2" sh "${3:-}") || return
	bash -exo pipefail -c "$(grep -Ev '^make (build|deb)\b' <<<"$commands")" </dev/null
}

# configure PAGE HEADING [TEXT] adds a block of settings to the file that its first line names.
configure() {
	local settings file
	settings=$(block "$1" "$2" ini "${3:-}")
	file=/etc/edgeban/$(sed -n '1s/^# //p' <<<"$settings")
	mkdir -p "$(dirname "$file")"
	echo "$settings" >>"$file"
}
