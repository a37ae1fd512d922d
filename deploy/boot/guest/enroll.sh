#!/bin/sh
# Defines a broker's server, and prints the code that connects it.
set -eu
. ./lib.sh
be_admin cat /var/lib/sallyport/admin.token

sallyport apply -f - >&2 <<YAML
servers: [{name: desk, broker: true}]
agents: [{name: coder, owner: admin, servers: [desk]}]
rules: [{name: desk, server: desk, tool: greet, effect: allow}]
YAML
sallyport enroll --agent coder --server desk | sed -n 's/.*--code \([^ ]*\).*/\1/p'
