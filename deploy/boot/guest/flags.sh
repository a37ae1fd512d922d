#!/bin/sh
# Gives the proxy small limits, and leave to reach the host's record of arrivals.
set -eu
sed -i 's/serve proxy/& --max-sandbox-memory=256MiB --max-sandbox-processes=32 --allow-private=10.0.2.100:7000/' \
	/etc/systemd/system/sallyport-proxy.service
systemctl daemon-reload
systemctl restart sallyport-proxy
