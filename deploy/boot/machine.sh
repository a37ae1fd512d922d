# shellcheck shell=sh
# The virtual machine, for run.sh and compose.sh.
# It reaches nothing but 10.0.2.100:7000, where each line is added to $work/arrivals and echoed.
: "${work:?}"
port=${BOOT_SSH_PORT:-7429}

step() { echo "== $(date +%T) $*"; }

# as USER COMMAND... runs a command in the machine, in a login session.
as() {
	user=$1
	shift
	timeout 1200 ssh -F none -i "$work/key" -p "$port" -o BatchMode=yes -o ConnectTimeout=20 -o LogLevel=ERROR \
		-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null "$user@127.0.0.1" "$@"
}

# check USER SCRIPT ARGUMENT... runs a script of guest/ in the machine.
check() {
	user=$1
	shift
	as "$user" "cd /srv/sallyport/deploy/boot/guest && sh $*"
}

# power_on [QEMU-FLAG...] returns once the machine takes a login. A reboot ends qemu.
# With norandmaps, qemu translates a program once and not at each start.
# shellcheck disable=SC2120
power_on() {
	(cd "$work" && exec nice -n 10 qemu-system-x86_64 -accel tcg -smp 1 -m 4G -nodefaults -display none -no-reboot \
		-kernel root/vmlinuz -initrd root/initrd.img -append 'root=/dev/vda console=ttyS0 quiet mitigations=off norandmaps' \
		-drive file=disk,format=raw,if=virtio -device virtio-rng-pci "$@" \
		-chardev file,id=console,path=console.log,append=on -serial chardev:console \
		-nic "user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22,guestfwd=tcp:10.0.2.100:7000-cmd:tee -p -a arrivals") &
	qemu=$!
	deadline=$(($(date +%s) + 600))
	until as root test ! -e /run/nologin 2>/dev/null; do
		if ! kill -0 "$qemu" || [ "$(date +%s)" -gt "$deadline" ]; then
			echo "The machine did not start: see $work/console.log" >&2
			exit 1
		fi
		sleep 2
	done
}

restart() {
	as root systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot
	wait "$qemu"
	power_on
}

cut_power() {
	[ -n "${qemu:-}" ] || return 0
	kill -KILL "$qemu" || true
	wait "$qemu" 2>/dev/null || true
	qemu=
}
