#!/bin/sh
# A sandbox has a cgroup below the proxy's, and the kernel enforces its limits.
set -eu
. ./lib.sh
be_admin cat /var/lib/sallyport/admin.token
token=$(sallyport token create --agent teller)
cgroup=/sys/fs/cgroup$(systemctl show -P ControlGroup sallyport-proxy)
proxy=$(systemctl show -P MainPID sallyport-proxy)

call bank__hold '{"seconds": 10}' >/dev/null &
eventually sh -c "grep -q . $cgroup/sandbox-*/cgroup.procs"
expect "a sandbox's cgroup has the limit on memory" "^$((256 << 20))$" "$(cat "$cgroup"/sandbox-*/memory.max)"
wait

expect "a server may use memory below the limit" filled "$(call bank__fill '{"mebibytes": 32}')"
expect "a server over the limit on memory is stopped" 'max-sandbox-memory' "$(call bank__fill '{"mebibytes": 400}')"
expect "the kernel stopped it" '^oom_kill [1-9]' "$(cat "$cgroup/memory.events")"
expect "a server over the limit on processes is stopped" 'max-sandbox-processes' "$(call bank__fork '{"children": 40}')"
expect "the next call runs" payments "$(call bank__count '{"to": "nobody"}')"
expect "the proxy lived through it" "^$proxy$" "$(systemctl show -P MainPID sallyport-proxy)"
