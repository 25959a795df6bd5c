#!/usr/bin/env bash
# Builds a layer in OUT/root with a package of another Debian suite, in a mount namespace of its own.
# Its dependencies come from the root's own suite where those versions will do.
# Usage: suite.sh OUT LOWER PACKAGE/SUITE
set -euo pipefail
out=$1 lower=$2 package=$3
own_suite=trixie
root=$out/merged
export DEBIAN_FRONTEND=noninteractive LC_ALL=C

# shellcheck disable=SC2016 # apt expands it
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -E '/debian/?$' || true)}
if [[ -z $mirror ]]; then
	echo "this machine's apt sources name no Debian mirror: set DEBIAN_MIRROR" >&2
	exit 1
fi
mkdir -p "$out"/{root,work,merged} "$out"/apt/{lists,archives}/partial
apt-config dump | grep -E '^Acquire::(https?::|Check-)' >"$out/apt/options" || true
printf '%s\n' 'Acquire::Languages "none";' 'Acquire::Retries "3";' >>"$out/apt/options"
printf 'deb %s %s main\n' "$mirror" "$own_suite" "$mirror" "${package#*/}" >"$out/apt/sources.list"

mount -t overlay overlay -o "lowerdir=$lower,upperdir=$out/root,workdir=$out/work,index=off,metacopy=off" "$root"
mount --bind "$out/apt" "$root/mnt"
mount --bind /etc/resolv.conf "$root/etc/resolv.conf"
mount --bind /etc/hosts "$root/etc/hosts"
mount --rbind /dev "$root/dev"
mount -t proc -o ro proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"

# Runs apt in the root against the mirror, and leaves no trace of the mirror there.
online_apt() {
	chroot "$root" apt-get -y -q -c /mnt/options --no-install-recommends -o APT::Sandbox::User=root \
		-o Dir::Etc::SourceList=/mnt/sources.list -o Dir::State::Lists=/mnt/lists -o Dir::Cache=/mnt \
		-o Dpkg::Options::=--force-unsafe-io "$@"
}

online_apt update --error-on=any
online_apt install --allow-downgrades --solver 3.0 --no-strict-pinning -o APT::Default-Release="$own_suite" "$package"
