#!/usr/bin/env bash
# Builds one layer of a test host's root in OUT/root, in a mount namespace of its own.
# Usage: layer.sh OUT LOWER [PACKAGE...]. Without LOWER it builds the base.
# A lone PACKAGE/SUITE comes from that suite, and its dependencies from the root's own where those versions will do.
set -euo pipefail
out=$1 lower=$2
shift 2
suite=trixie
root=$out/root
tools=(ipvsadm nftables iptables ipset conntrack)
export DEBIAN_FRONTEND=noninteractive LC_ALL=C

# The machine's own mirror, and the settings that it needs to reach it.
find_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -E '/debian/?$'
}
mirror=${DEBIAN_MIRROR:-$(find_mirror || true)}
if [[ -z $mirror ]]; then
	echo "this machine's apt sources name no Debian mirror: set DEBIAN_MIRROR" >&2
	exit 1
fi
mkdir -p "$root" "$out/apt/lists/partial" "$out/apt/archives/partial"
apt-config dump | grep -E '^Acquire::(https?::|Check-)' >"$out/apt/options" || true
printf '%s\n' 'Acquire::Languages "none";' 'Acquire::Retries "3";' >>"$out/apt/options"
echo "deb $mirror $suite main" >"$out/apt/sources.list"
install_options=()
if [[ ${1:-} == */* ]]; then
	echo "deb $mirror ${1#*/} main" >>"$out/apt/sources.list"
	install_options=(--allow-downgrades --solver 3.0 --no-strict-pinning -o APT::Default-Release="$suite")
fi

# Runs apt in the root against the mirror, and leaves no trace of the mirror there.
online_apt() {
	chroot "$root" apt-get -y -q -c /mnt/options --no-install-recommends -o APT::Sandbox::User=root \
		-o Dir::Etc::SourceList=/mnt/sources.list -o Dir::State::Lists=/mnt/lists -o Dir::Cache=/mnt \
		-o Dpkg::Options::=--force-unsafe-io "$@"
}

go_online() {
	mount --bind "$out/apt" "$root/mnt"
	mount --bind /etc/resolv.conf "$root/etc/resolv.conf"
	mount --bind /etc/hosts "$root/etc/hosts"
	mount --rbind /dev "$root/dev"
	mount -t proc -o ro proc "$root/proc"
	mount -t tmpfs tmpfs "$root/run"
	online_apt update --error-on=any
}

bootstrap() {
	mmdebstrap --variant=apt --skip=check/empty --aptopt="$out/apt/options" \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--include=kmod,procps,iproute2,systemd,systemd-sysv,sudo,openssh-server,strace,socat,netbase,xz-utils \
		"$suite" "$root" "$out/apt/sources.list"
	rm -f "$root"/etc/apt/apt.conf.d/99mmdebstrap "$root"/etc/apt/sources.list.d/*
	: >"$root/etc/resolv.conf"
	echo node >"$root/etc/hostname"
	printf '127.0.0.1 localhost node\n::1 localhost\n' >"$root/etc/hosts"
}

# The five tools stay uninstalled, in a repository from which real apt installs them offline.
offer_tools() {
	online_apt install --download-only "${tools[@]}"
	mkdir -p "$root/srv/debian"
	mv "$out"/apt/archives/*.deb "$root/srv/debian"
	(
		cd "$root/srv/debian"
		apt-ftparchive packages . >Packages
		apt-ftparchive release . >"$out/apt/Release"
		mv "$out/apt/Release" .
	)
	echo 'deb [trusted=yes] file:/srv/debian ./' >"$root/etc/apt/sources.list"
	chroot "$root" apt-get -q update
}

allow_logins() {
	chroot "$root" useradd --create-home --shell /bin/sh --password '*' ops
	chroot "$root" usermod --shell /bin/sh root
	echo root:lab | chroot "$root" chpasswd
	printf 'Defaults !fqdn\nops ALL=(ALL) NOPASSWD: ALL\n' >"$root/etc/sudoers.d/lab"
	chmod 0440 "$root/etc/sudoers.d/lab"
	ssh-keygen -q -t ed25519 -N '' -C lab -f "$out/key"
	install -m 0644 "$out/key.pub" "$root/etc/ssh/authorized_keys"
	cat >"$root/etc/ssh/sshd_config.d/lab.conf" <<-CONF
		AuthorizedKeysFile /etc/ssh/authorized_keys
		HostKey /etc/ssh/ssh_host_ed25519_key
		PasswordAuthentication no
		PerSourcePenalties no
		MaxSessions 100
		UsePAM no
	CONF
}

if [[ -z $lower ]]; then
	bootstrap
	go_online
	offer_tools
	allow_logins
	mkdir -p "$root/opt/lab" "$root/usr/lib/modules"
else
	mkdir "$out/work" "$out/merged"
	mount -t overlay overlay -o "lowerdir=$lower,upperdir=$root,workdir=$out/work,index=off,metacopy=off" "$out/merged"
	root=$out/merged
	go_online
	online_apt install "${install_options[@]}" "$@"
fi
