#!/usr/bin/env bash
# The first process of a namespace node. It prints "ready", then lives until its input closes.
# Usage: node.sh DIR LOWER HOSTNAME [CGROUP]
set -euo pipefail
dir=$1 lower=$2 name=$3 cgroup=${4:-}
if [[ $$ -ne 1 ]]; then
	echo "node.sh must be the first process of new namespaces" >&2
	exit 1
fi

mount --make-rprivate /
# A volatile overlay never syncs, and leaves a mark in its work folder that bars a second mount.
rm -rf "$dir/work"
mkdir -p "$dir/upper" "$dir/work" "$dir/root"
chmod 0755 "$dir/upper"
mount -t overlay overlay -o "lowerdir=$lower,upperdir=$dir/upper,workdir=$dir/work,index=off,metacopy=off,volatile" "$dir/root"
cd "$dir/root"

# Only the network's sysctls belong to the node. The others are the machine's.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,rw proc/sys/net
[[ ! -e proc/sysrq-trigger ]] || mount --bind -o ro proc/sysrq-trigger proc/sysrq-trigger
mount -t sysfs -o ro sysfs sys
[[ -z $cgroup ]] || mount --bind "$cgroup" sys/fs/cgroup
mount -t tmpfs -o mode=0755 tmpfs run
mount -t tmpfs -o mode=0755 tmpfs dev
mkdir run/sshd dev/pts
mkdir -m 1777 run/lock dev/shm
cp -a /dev/{null,zero,full,random,urandom,tty,fd,stdin,stdout,stderr} dev
mount -t devpts -o newinstance,ptmxmode=0666,gid=5,mode=0620 devpts dev/pts
ln -s pts/ptmx dev/ptmx

# A node sees none of the machine's module files. The configuration tells it what is built in.
config=boot/config-$(</proc/sys/kernel/osrelease)
[[ ! -f /$config || -e $config ]] || cp "/$config" "$config"

pivot_root . mnt
hash -r
umount --lazy /mnt
hostname "$name"
ip link set lo up
# A new namespace inherits these from the machine, where a container engine or the distribution may have changed them.
cd /proc/sys/net/ipv4
echo 0 | tee ip_forward conf/{all,default}/{rp_filter,arp_ignore,arp_announce} >/dev/null
cd /

echo ready
exec bash -c 'read -r _' >/dev/null 2>&1
