#!/bin/sh
# Starts four callers, each of which numbers its calls to one tool of witness.py, until the power is cut.
set -eu
. ./lib.sh
be_admin cat /var/lib/sallyport/admin.token

sallyport apply -f - <<YAML
servers: [{name: witness, script: {language: python, file: witness.py}, egress: ["10.0.2.100:7000"], lifetime: task, timeout: 2m}]
agents: [{name: loader, owner: admin, servers: [witness]}]
rules: [{name: load, server: witness, tool: [a, b, c, d], effect: allow}]
YAML
token=$(sallyport token create --agent loader)
expect "the host records an arrival" 'recorded a 0' "$(call witness__a '{"n": 0}')"
for tool in a b c d; do
	systemd-run --quiet --same-dir --setenv=token="$token" \
		sh -c ". ./lib.sh; for n in \$(seq 100000); do call witness__$tool '{\"n\": '\$n'}'; done"
done
