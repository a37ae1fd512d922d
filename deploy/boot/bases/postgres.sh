#!/bin/sh
# Starts PostgreSQL. In an empty volume, it first sets POSTGRES_PASSWORD and makes POSTGRES_DB.
set -eu
if [ ! -e "$PGDATA/PG_VERSION" ]; then
	echo "$POSTGRES_PASSWORD" | initdb --encoding=UTF8 --locale=C.UTF-8 --pwfile=/dev/stdin
	echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
	echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
fi
exec postgres -c listen_addresses='*'
