#!/bin/sh
# Each arrival on standard input, as "TOOL N", has an allowed row of its own with those arguments.
set -eu
. ./lib.sh
arrivals=$(cat)
be_admin cat /var/lib/sallyport/admin.token

matches() {
	curl -fsS http://127.0.0.1:7420/sallyport.gateway.v1.EvidenceService/CheckArguments -H "Authorization: Bearer $SALLYPORT_TOKEN" \
		--json "{\"id\": \"$1\", \"arguments\": \"{\\\"n\\\": $2}\"}" | grep -q true
}

rows=$(sallyport audit list --json --server witness --decision allowed | jq -r 'select(.kind == "call" and .decision == "allowed") | .tool + " " + .id')
found=0
for tool in a b c d; do
	# A tool's calls were made one after another, so its rows and its arrivals are in the same order.
	# shellcheck disable=SC2046
	set -- $(echo "$rows" | sed -n "s/^$tool //p")
	for n in $(echo "$arrivals" | sed -n "s/^$tool //p"); do
		while [ $# -gt 0 ] && ! matches "$1" "$n"; do shift; done
		[ $# -gt 0 ] || fail "call $n to $tool arrived, and has no allowed row"
		shift
		found=$((found + 1))
	done
done
expect "each of $found arrivals has its row, of $(echo "$rows" | wc -l) allowed" "^$found$" "$(echo "$arrivals" | wc -l)"
sallyport audit verify
