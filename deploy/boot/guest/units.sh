#!/bin/sh
# Every service runs as its own user and came up at the first try, and a renewal leaves them working.
set -eu
. ./lib.sh
be_admin cat /var/lib/sallyport/admin.token

for unit in sallyport-gateway sallyport-proxy sallyport@audit sallyport@identity sallyport@registry \
	sallyport@ca sallyport@policy sallyport@mock sallyport@workflow; do
	process=/proc/$(systemctl show -P MainPID $unit)
	expect "$unit runs as its own user, and was not restarted" "^sallyport-${unit#sallyport?} 0$" \
		"$(stat -c %U "$process") $(systemctl show -P NRestarts $unit)"
done
expect "the renewal is scheduled" '^active$' "$(systemctl is-active sallyport-renew.timer)"
expect "the proxy cannot read the CA's credentials" 'Permission denied' "$(runuser -u sallyport-proxy -- ls /run/sallyport/ca 2>&1)"

before=$(cksum /run/sallyport/gateway/identity.pem)
systemctl start sallyport-renew.service
[ "$(cksum /run/sallyport/gateway/identity.pem)" != "$before" ] || fail "the renewal left the gateway's certificate as it was"
expect "the services answer after a renewal" admin "$(sallyport whoami)"
