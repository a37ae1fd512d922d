# shellcheck shell=sh
# What the checks share. They run in the machine, from this folder.

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

# expect WHAT PATTERN TEXT requires that a line of TEXT matches an extended regular expression.
expect() {
	printf '%s\n' "$3" | grep -Eq -- "$2" || fail "$1: wanted /$2/, got: $3"
	echo "ok: $1"
}

# eventually COMMAND... waits up to five minutes for a command to succeed.
eventually() {
	deadline=$(($(date +%s) + 300))
	until said=$("$@" 2>&1); do
		[ "$(date +%s)" -lt "$deadline" ] || fail "$*: $said"
		sleep 2
	done
}

# be_admin waits until the gateway reaches every service, and takes the admin's token from a command.
be_admin() {
	eventually curl -fsS http://127.0.0.1:7420/readyz
	SALLYPORT_TOKEN=$("$@")
	export SALLYPORT_TOKEN
}

# call TOOL ARGUMENTS prints the result of a call with the agent's token in $token.
call() {
	curl -sS --max-time 200 http://127.0.0.1:7420/mcp -H "Authorization: Bearer ${token:?}" -H 'Accept: application/json, text/event-stream' \
		-H 'MCP-Protocol-Version: 2026-07-28' -H 'Mcp-Method: tools/call' -H "Mcp-Name: $1" \
		--json '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "'"$1"'", "arguments": '"$2"', "_meta": {
			"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}' |
		sed -n 's/^\(data: \)\{0,1\}{/{/p'
}
