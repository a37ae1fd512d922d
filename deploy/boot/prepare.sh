#!/bin/sh
# prepare.sh WORK BINARY installs what the host needs, makes the system unless WORK has it already, and writes a new disk.
set -eu
work=$1 binary=$2
uv=${BOOT_UV:-.tools/uv}

if [ "$(id -u)" -ne 0 ]; then
	echo "debootstrap needs root: run this with sudo" >&2
	exit 1
fi
mkdir -p "$work"
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
	debootstrap debian-archive-keyring e2fsprogs openssh-client qemu-system-x86
[ -x "$uv/bin/uv" ] || micromamba create --yes --quiet --prefix "$(realpath -m "$uv")" --override-channels --channel conda-forge uv
recipe=$(cat deploy/boot/base.sh deploy/boot/root.sh | cksum)
if [ "$(cat "$work/recipe" 2>/dev/null)" != "$recipe" ]; then
	rm -f "$work/recipe"
	sh deploy/boot/base.sh "$work/base"
	sh deploy/boot/root.sh "$work/base" "$work/root"
	echo "$recipe" >"$work/recipe"
fi
sh deploy/boot/disk.sh "$work" "$binary" "$uv"
: >"$work/console.log"
