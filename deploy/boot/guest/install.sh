#!/bin/sh
# Installs the units with the commands of docs/deployment.md.
set -eu
. ./lib.sh

eventually pg_isready
runuser -u postgres -- psql -q -c "CREATE ROLE owner LOGIN CREATEROLE PASSWORD 'password'" -c 'CREATE DATABASE sallyport OWNER owner'

cd /srv/sallyport
install bin/sallyport /usr/local/bin/
cd deploy/systemd
install -D -m 644 sysusers.conf /etc/sysusers.d/sallyport.conf && systemd-sysusers
install -D -m 600 -t /etc/sallyport addresses.env stores.env
# Under emulation, services that log in at once can take longer than the default allows.
sed -i '/^SALLYPORT_POSTGRES_URL=/s/$/?connect_timeout=120/' /etc/sallyport/stores.env
cp sallyport* /etc/systemd/system/
SALLYPORT_POSTGRES_URL=postgres://owner:password@127.0.0.1/sallyport sallyport provision --data /var/lib/sallyport
systemctl enable --now sallyport.target
