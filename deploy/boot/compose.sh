#!/bin/sh
# compose.sh BINARY builds deploy/Dockerfile, and tries deploy/compose.yaml with Podman in the machine of run.sh.
# BINARY is the command line there. It needs root on Debian, and stops at the first check that fails.
set -eu
binary=$(realpath "${1:?usage: sh deploy/boot/compose.sh BINARY}")
cd "$(dirname "$0")/../.."
work=$(realpath -m "${BOOT_DIR:-.tools/boot}")
. deploy/boot/machine.sh

step "Making the disk"
sh deploy/boot/prepare.sh "$work" "$binary"
step "Building the image"
sh deploy/boot/images.sh "$work"

trap cut_power EXIT
trap 'exit 1' HUP INT TERM
step "Booting"
power_on -drive file=images,format=raw,if=virtio
step "Starting the containers"
check root up.sh
step "The main job"
check root job.sh docker-compose -p sallyport exec -T renew cat /var/lib/sallyport/admin.token
step "The containers"
check root containers.sh
step "Every check passed"
