#!/bin/sh
# Installs the system packages that the demo needs, and says which. It does nothing if none is missing. With the
# argument "tests" it also installs git, the browser in which the console is tested, and the C compiler that -race needs.
# With "interop" it installs what the real servers of docs/recipes.md run: Chromium and git. With "stores", PgBouncer.
set -eu

has() { command -v "$1" >/dev/null 2>&1; }

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

install() {
	if ! has apt-get; then
		echo "Install these with your system's package manager, then try again: $*" >&2
		exit 1
	fi
	echo "Installing with apt-get: $*"
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

has_postgres() {
	for initdb in /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb; do
		[ -x "$initdb" ] && return
	done
	has initdb
}

wanted=${1:-}
set --
has bwrap || set -- "$@" bubblewrap
has_postgres || set -- "$@" postgresql
has redis-server || has valkey-server || set -- "$@" redis-server
has node || set -- "$@" nodejs
has npm || set -- "$@" npm
python3 -c 'import pip' 2>/dev/null || set -- "$@" python3-pip
if [ "$wanted" = tests ]; then
	has google-chrome || has chromium || set -- "$@" chromium fonts-inter
	echo '#include <stdlib.h>' | "${CC:-cc}" -E - >/dev/null 2>&1 || set -- "$@" gcc libc6-dev
fi
if [ "$wanted" = interop ]; then
	has chromium || set -- "$@" chromium fonts-inter
fi
if [ "$wanted" = stores ]; then
	[ -x /usr/sbin/pgbouncer ] || set -- "$@" pgbouncer
	has openssl || set -- "$@" openssl
fi
[ -z "$wanted" ] || has git || set -- "$@" git
[ $# -eq 0 ] || install "$@"

# Ubuntu 24.04 lets an ordinary user make namespaces only under an AppArmor profile, and ships one for bwrap, switched off.
restricted=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
profile=bwrap-userns-restrict
if [ "$(cat $restricted 2>/dev/null)" = 1 ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
	[ -e /usr/share/apparmor/extra-profiles/$profile ] || install apparmor-profiles
	echo "Switching on Ubuntu's AppArmor profile for bwrap. To undo it, remove /etc/apparmor.d/$profile and restart."
	as_root cp /usr/share/apparmor/extra-profiles/$profile /etc/apparmor.d/
	as_root apparmor_parser --replace /etc/apparmor.d/$profile
fi
