#!/bin/sh
# disk.sh WORK BINARY UV writes WORK/disk: WORK/root with the binary, the conda prefix UV, deploy/ and a key for logging in.
set -eu
work=$1 binary=$2 uv=$3
root=$work/root

rm -rf "$root/srv/sallyport" "$root/opt/uv" "$work/key" "$work/disk"
install -D "$binary" "$root/srv/sallyport/bin/sallyport"
mkdir "$root/srv/sallyport/deploy"
cp -r deploy/boot deploy/systemd deploy/compose.yaml "$root/srv/sallyport/deploy"
cp -a "$uv" "$root/opt/uv"
ln -sf /opt/uv/bin/uv "$root/usr/local/bin/uv"

ssh-keygen -q -t ed25519 -N '' -C boot -f "$work/key"
install -m 644 "$work/key.pub" "$root/etc/ssh/authorized_keys"
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' >"$root/etc/ssh/sshd_config.d/boot.conf"

mkfs.ext4 -q -d "$root" "$work/disk" 8G
