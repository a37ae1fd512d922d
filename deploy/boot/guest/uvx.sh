#!/bin/sh
# The proxy's user can install a server with uv, here from an index on loopback.
set -eu
. ./lib.sh
be_admin cat /var/lib/sallyport/admin.token

index=$(mktemp -d)
mkdir -p "$index/greeter" /etc/uv
cp greeter.py "$index"
(
	cd "$index"
	info=greeter-1.dist-info
	mkdir $info
	printf 'Metadata-Version: 2.1\nName: greeter\nVersion: 1\n' >$info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
	printf '[console_scripts]\ngreeter = greeter:main\n' >$info/entry_points.txt
	: >$info/RECORD
	python3 -m zipfile -c greeter/greeter-1-py3-none-any.whl greeter.py $info
)
echo 'index-url = "http://localhost:7001"' >/etc/uv/uv.toml
systemd-run --quiet --unit index python3 -m http.server --bind 127.0.0.1 --directory "$index" 7001
trap 'systemctl stop index' EXIT
eventually curl -fsS http://127.0.0.1:7001/greeter/

sallyport apply -f - <<YAML
servers: [{name: greeter, command: [uvx, greeter], timeout: 2m}]
agents: [{name: visitor, owner: admin, servers: [greeter]}]
rules: [{name: greeting, server: greeter, tool: greet, effect: allow}]
YAML
token=$(sallyport token create --agent visitor)
expect "a server from uvx answers" hello "$(call greeter__greet '{}')"
