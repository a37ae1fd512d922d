#!/bin/sh
# Every store and service is healthy, and the proxy has neither the stores nor another service's keys.
set -eu
. ./lib.sh
cd /srv/sallyport/deploy

healthy() { [ "$(podman ps --quiet --filter health=healthy | wc -l)" -eq 12 ]; }
eventually healthy
echo "ok: the stores and the services are healthy"

in_proxy() { podman exec sallyport-proxy-1 "$@"; }
expect "the proxy has no capability" '^CapBnd:\s0+$' "$(in_proxy cat /proc/self/status)"
expect "the proxy has only its own credentials" '^/var/lib/sallyport/services/proxy$' \
	"$(in_proxy find /var/lib/sallyport -path '*/homes' -prune -o -type f -printf '%h\n' | sort -u | xargs)"

for store in postgres:5432 redis:6379; do
	address=$(podman inspect --format '{{.NetworkSettings.Networks.sallyport_stores.IPAddress}}' "sallyport-${store%:*}-1")
	dial="timeout 10 bash -c ': </dev/tcp/$address/${store#*:}' && echo open || echo closed"
	expect "the gateway reaches $store" '^open$' "$(podman exec sallyport-gateway-1 sh -c "$dial")"
	expect "the proxy does not reach $store" '^closed$' "$(in_proxy sh -c "$dial")"
done
