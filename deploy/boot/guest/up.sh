#!/bin/sh
# Starts the Compose file with the commands of docs/deployment.md. Podman stands in for Docker, and the image is built already.
set -eu
. ./lib.sh

systemctl stop postgresql redis-server
mount --mkdir /dev/vdb /var/lib/containers/storage
systemd-run --quiet --unit engine --property Delegate=yes podman system service --time=0 unix:///run/docker.sock
eventually curl -fsS --unix-socket /run/docker.sock http://localhost/_ping
podman --version
docker-compose version

cd /srv/sallyport
install bin/sallyport /usr/local/bin/
cd deploy
printf 'POSTGRES_PASSWORD=%s\nREDIS_PASSWORD=%s\n' "$(openssl rand -hex 16)" "$(openssl rand -hex 16)" >.env
cp boot/guest/podman.yaml compose.override.yaml
docker-compose up -d --scale proxy=2 --no-build
