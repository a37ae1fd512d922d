#!/bin/sh
# root.sh BASE DIR copies a Debian base to DIR, and makes it a machine that boots and has what the manual asks for.
set -eu
base=$1 root=$2

rm -rf "$root"
cp -a "$base" "$root"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
chroot "$root" env DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 sh -ec '
	apt-get update -qq
	apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
		linux-image-cloud-amd64 systemd-sysv udev dbus-user-session libpam-systemd openssh-server \
		postgresql redis-server bubblewrap python3 curl jq \
		podman docker-compose crun netavark aardvark-dns nftables catatonit
	apt-get clean
	useradd --create-home person
	systemctl enable systemd-networkd
	systemctl mask apt-daily.timer apt-daily-upgrade.timer'
rm "$root/usr/sbin/policy-rc.d"

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"
printf '[Match]\nName=en*\n[Network]\nAddress=10.0.2.15/24\n' >"$root/etc/systemd/network/qemu.network"
# Otherwise every login would start root's service manager anew.
install -D /dev/null "$root/var/lib/systemd/linger/root"
