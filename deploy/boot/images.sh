#!/bin/sh
# images.sh WORK builds deploy/Dockerfile on stand-in bases, and writes WORK/images: a disk with Podman's storage.
# Compiling and unpacking are too slow under emulation, so the host does both, in a chroot.
set -eu
work=$1
storage=$work/storage

buildah() { command buildah --root "$storage" --runroot "$work/storage.run" --storage-driver overlay "$@"; }
build() { buildah build --isolation chroot --format docker --pull-never "$@"; }

DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah
rm -rf "$storage" "$work/storage.run" "$work/images"

base=$(buildah from scratch)
buildah add --quiet "$base" "$work/base" /
buildah commit --quiet --rm "$base" debian:trixie-slim
for image in golang:1.26-trixie postgres:17 redis:8; do
	build --target "${image%:*}" --tag "$image" deploy/boot/bases
done

GOWORK=off go mod download
build --volume "$(go env GOROOT):/usr/local/go:ro" --volume "$(go env GOMODCACHE)/cache/download:/modules:ro" \
	--volume "$(go env GOCACHE):/root/.cache/go-build" --file deploy/Dockerfile --tag sallyport .

mkfs.ext4 -q -d "$storage" "$work/images" 8G
