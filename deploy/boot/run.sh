#!/bin/sh
# run.sh BINARY boots Debian under emulation and tries deploy/systemd in it, with a static linux/amd64 sallyport.
# It needs root on Debian, and stops at the first check that fails. BOOT_DIR keeps the system for the next run.
set -eu
binary=$(realpath "${1:?usage: sh deploy/boot/run.sh BINARY}")
cd "$(dirname "$0")/../.."
work=$(realpath -m "${BOOT_DIR:-.tools/boot}")
uv=${BOOT_UV:-.tools/uv}
. deploy/boot/machine.sh

step() { echo "== $(date +%T) $*"; }
# check USER SCRIPT ARGUMENT... runs a script of guest/ in the machine.
check() {
	user=$1
	shift
	as "$user" "cd /srv/sallyport/deploy/boot/guest && sh $*"
}
main_job() { check root job.sh cat /var/lib/sallyport/admin.token; }

step "Making the disk"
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
: >"$work/arrivals"
: >"$work/console.log"

trap cut_power EXIT
trap 'exit 1' HUP INT TERM
step "Booting"
power_on
step "Installing the units"
check root install.sh
check root units.sh
step "The main job"
main_job
step "A server from uvx"
check root uvx.sh
step "The delegated cgroup"
check root flags.sh
check root cgroup.sh
step "broker install"
code=$(check root enroll.sh)
check person broker.sh install "$code"

step "A reboot"
restart
check root units.sh
main_job
check person broker.sh check
check person broker.sh uninstall

step "A power cut under load"
check root load.sh
# shellcheck disable=SC2016
timeout 600 sh -c 'until [ "$(wc -l <"$1")" -ge 100 ]; do sleep 0.05; done' - "$work/arrivals"
cut_power
power_on
check root rows.sh <"$work/arrivals"
main_job
step "Every check passed"
