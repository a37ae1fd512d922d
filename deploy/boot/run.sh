#!/bin/sh
# run.sh BINARY boots Debian under emulation and tries deploy/systemd in it, with a static linux/amd64 sallyport.
# It needs root on Debian, and stops at the first check that fails. BOOT_DIR keeps the system for the next run.
set -eu
binary=$(realpath "${1:?usage: sh deploy/boot/run.sh BINARY}")
cd "$(dirname "$0")/../.."
work=$(realpath -m "${BOOT_DIR:-.tools/boot}")
. deploy/boot/machine.sh

main_job() { check root job.sh cat /var/lib/sallyport/admin.token; }

step "Making the disk"
sh deploy/boot/prepare.sh "$work" "$binary"
: >"$work/arrivals"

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
