#!/usr/bin/env bash
# Makes a node that has just started fit to run containers, and starts sshd and containerd.
# Usage: boot.sh RESOLVER ARCHIVE...
set -euo pipefail
[[ -d /opt/lab ]] || { echo "boot.sh runs only on a test host" >&2; exit 1; }
echo "nameserver $1" >/etc/resolv.conf
shift
grep -qw "$(hostname)" /etc/hosts || echo "127.0.1.1 $(hostname)" >>/etc/hosts
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id

# kubelet insists on these values, and they belong to the machine. So it gets to see plain files.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
	rm "$file"
done
cp -a /dev/null /dev/kmsg

# An overlay cannot hold the upper layers of another.
mkdir -p /var/lib/containerd /opt/cni/bin /etc/cni/net.d /etc/containerd
mount -t tmpfs tmpfs /var/lib/containerd
mount --make-rshared /
cp /usr/lib/cni/{bridge,host-local,loopback,portmap} /opt/lab/flannel-cni.sh /opt/cni/bin
mv /opt/cni/bin/flannel{-cni.sh,}
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$(</opt/lab/images/pause)"
  disable_cgroup = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  restrict_oom_score_adj = true
  stats_collect_period = 3600
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/opt/cni/bin"
    conf_dir = "/etc/cni/net.d"
END

/usr/sbin/sshd
systemctl start containerd
timeout 120 sh -c 'until ctr version >/dev/null 2>&1; do sleep 0.1; done'
for archive; do ctr -n k8s.io images import "/opt/lab/images/$archive.tar" >/dev/null; done
