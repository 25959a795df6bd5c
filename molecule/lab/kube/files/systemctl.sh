#!/usr/bin/env bash
# Stands in for systemd, which does not run on a node, as the keeper of kubelet and containerd.
[[ -d /opt/lab ]] || { echo "this systemctl runs only on a test host" >&2; exit 1; }
unit=${*: -1} unit=${unit%.service}
[[ $1 != daemon-reload ]] || exit 0
[[ $unit == kubelet || $unit == containerd ]] || exec /usr/bin/systemctl "$@"
record=/run/$unit.keeper

run_containerd() { exec containerd; }

# shellcheck disable=SC1091,SC2086 # As kubeadm's drop-in for kubelet.service has it.
run_kubelet() {
	[[ -e /var/lib/kubelet/config.yaml ]] && . /var/lib/kubelet/kubeadm-flags.env || exit
	[[ ! -e /etc/default/kubelet ]] || . /etc/default/kubelet
	exec kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
		--config=/var/lib/kubelet/config.yaml --housekeeping-interval=10m $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
}

active() { [[ -e $record ]] && kill -0 "$(<"$record")" 2>/dev/null; }

start() {
	active && return
	# The cgroup namespace makes the node's subtree look like the root.
	GOGC=300 setsid sh -c 'echo $$ >/sys/fs/cgroup/cgroup.procs; exec unshare --cgroup "$@"' sh "$0" keep "$unit" \
		</dev/null >>"/var/log/$unit.log" 2>&1 &
	echo $! >"$record"
}

stop() {
	active || return 0
	kill "$(<"$record")"
	timeout 120 tail -s 0.05 --pid "$(<"$record")" -f /dev/null
	rm "$record"
}

case $1 in
keep)
	trap 'kill $!; wait; exit' TERM
	while :; do
		"run_$unit" &
		wait
		sleep 1 &
		wait
	done
	;;
start) start ;;
stop) stop ;;
restart) stop && start ;;
is-active | status) if active; then echo active; else echo inactive && exit 3; fi ;;
is-enabled) echo enabled ;;
*) exec /usr/bin/systemctl "$@" ;;
esac
