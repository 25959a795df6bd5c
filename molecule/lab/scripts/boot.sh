#!/usr/bin/env bash
# Makes OUT/vmlinux and OUT/initramfs from a root that has a kernel, in a mount namespace of its own.
# Usage: boot.sh OUT LOWER
set -euo pipefail
out=$1 lower=$2
root=$out/root ramfs=$out/ramfs units=$out/ramfs/units
mkdir -p "$root" "$units/multi-user.target.wants" "$ramfs"/{bin,dev,modules,root}
mount -t overlay overlay -o "ro,lowerdir=$lower" "$root"
image=$root/$(readlink "$root/vmlinuz")

# Unpacked here, the kernel need not unpack itself under emulation. The offsets are the x86 boot protocol's.
header() { od -An -j "$1" -N "$2" -t "u$2" "$image"; }
start=$((($(header 497 1) + 1) * 512 + $(header 584 4)))
# Debian's zstd also reads the xz of older kernels.
dd if="$image" iflag=skip_bytes,count_bytes skip=$start count=$(($(header 588 4) - 4)) bs=1M status=none |
	chroot "$root" zstd -d >"$out/vmlinux"

cp "$root/usr/bin/busybox" "$ramfs/bin"
order=10
chroot "$root" modprobe --set-version "${image##*/vmlinuz-}" --show-depends -a virtio_pci virtio_blk virtio_net ext4 |
	awk '$1 == "insmod" && $2 !~ /arch/ && !seen[$2]++ { print $2 }' |
	while read -r module; do
		order=$((order + 1))
		chroot "$root" xz -dcf "$module" >"$ramfs/modules/$order.ko"
	done

# The lab's own units live in /run, so that a VM's disk is the same root as a node's.
cat >"$ramfs/init" <<'INIT'
#!/bin/busybox sh
set -e
export PATH=/bin
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
for module in /modules/*; do insmod "$module"; done
[ -b /dev/vda ] || { echo "lab: no disk"; poweroff -f; }
mount -t ext4 -o noatime /dev/vda /root
mount -t tmpfs -o mode=0755 tmpfs /root/run
mkdir /root/run/systemd
cp -a /units /root/run/systemd/system
exec switch_root /root /sbin/init
INIT
chmod +x "$ramfs/init"

cat >"$units/lab-network.service" <<'UNIT'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -ec 'ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0; ip route add default via 10.0.2.2'
UNIT
cat >"$units/lab-ready.service" <<'UNIT'
[Unit]
After=multi-user.target
[Service]
Type=oneshot
ExecStart=sh -c 'echo lab: ready >/dev/ttyS0'
UNIT
ln -s ../lab-network.service ../lab-ready.service "$units/multi-user.target.wants"

# Each of these costs emulated time, and none bears on the network.
for unit in timers.target getty.target serial-getty@.service modprobe@.service ldconfig.service sshd-keygen.service \
	dev-{hugepages,mqueue}.mount sys-kernel-{config,debug,tracing}.mount sys-fs-fuse-connections.mount tmp.mount \
	proc-sys-fs-binfmt_misc.automount kmod-static-nodes.service sshd-unix-local.socket \
	systemd-{binfmt,firstboot,journal-catalog-update,journal-flush,logind,machine-id-commit,pstore}.service \
	systemd-{random-seed,remount-fs,sysusers,tmpfiles-setup-dev,tmpfiles-setup-dev-early,update-done,user-sessions}.service; do
	ln -s /dev/null "$units/$unit"
done

(cd "$ramfs" && find . | bin/busybox cpio -o -H newc) >"$out/initramfs"
rm -r "$ramfs"
