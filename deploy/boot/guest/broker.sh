#!/bin/sh
# broker.sh install CODE | check | uninstall tries the broker as an ordinary user's service.
set -eu
. ./lib.sh

# greet keeps the wrapper's input open until it has answered.
greet() {
	answers=$(mktemp)
	# shellcheck disable=SC2094
	{
		echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"boot","version":"1"}}}'
		echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
		echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"greet","arguments":{}}}'
		eventually grep '"id":2' "$answers"
	} | sallyport wrap desk >"$answers"
	cat "$answers"
}

works() {
	eventually sallyport broker status
	expect "systemd runs the broker $1" '^active$' "$(systemctl --user is-active sallyport-broker)"
	expect "a call through the broker runs $1" hello "$(greet)"
}

case $1 in
install)
	sallyport connect --code "$2" -- python3 "$PWD/greeter.py"
	sallyport broker install
	works "once it is installed"
	systemctl --user kill --signal=KILL sallyport-broker
	eventually sh -c 'systemctl --user show -P NRestarts sallyport-broker | grep -x 1'
	works "after it was killed"
	;;
check)
	works "at the next login"
	;;
uninstall)
	sallyport broker uninstall
	expect "uninstall stops the broker" '^inactive$' "$(systemctl --user is-active sallyport-broker)"
	expect "uninstall removes the unit" '^not-found$' "$(systemctl --user is-enabled sallyport-broker)"
	;;
esac
