#!/usr/bin/env bash
# Writes the files that make a node one of Kubernetes under OUT/root: its programs, and images made of plain binaries.
# Usage: images.sh OUT CONTROL-PLANE-BIN ADDONS-BIN
set -euo pipefail
out=$1 control=$2 addons=$3
work=$out/work images=$out/root/opt/lab/images
mkdir -p "$work/base" "$images" "$out/root/usr/bin"
cp -L "$control"/{kubeadm,kubelet} "$addons/kubectl" "$out/root/usr/bin"

# shellcheck disable=SC2016 # apt expands it
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -E '/debian/?$')}
apt-config dump | grep -E '^Acquire::(https?::|Check-)' >"$work/options" || true
# Usage: extract SUITE PACKAGES FOLDER
extract() {
	mmdebstrap --variant=extract --aptopt="$work/options" --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
		--include="$2" "$1" "$work/$3" "deb $mirror $1 main"
}
extract trixie etcd-server debian
# kube-proxy's real image is built on Debian 12 too, so this one has the same nft 1.0.6.
extract bookworm busybox-static,nftables,iptables,conntrack,ipset,netbase base
cd "$work/base"
rm -rf dev/* etc/apt usr/share/{doc,man,locale} usr/lib/*/gconv var/cache var/lib/apt
for program in sh sleep cat ls ip nc nslookup ping wget; do [[ -e bin/$program ]] || ln -s busybox "bin/$program"; done
for program in ip{,6}tables{,-save,-restore}; do ln -sf xtables-nft-multi "usr/sbin/$program"; done
cd "$work"
tar -C base -cf base.tar .
digest() { sha256sum "$1" | cut -d' ' -f1; }
base=$(digest base.tar)

# Usage: image NAME ENTRYPOINT [PROGRAM]. It prints the image's entry in the manifest of a docker archive.
image() {
	local name=${1##*/} layers='"base.tar"' digests="\"sha256:$base\""
	name=${name%:*}
	if [[ -n ${3:-} ]]; then
		install -D "$3" "$name/usr/local/bin/$name"
		tar -C "$name" -cf "$name.tar" usr
		layers+=", \"$name.tar\"" digests+=", \"sha256:$(digest "$name.tar")\""
	fi
	cat >"$name.json" <<-END
		{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": [$digests]},
		 "config": {"Entrypoint": $2, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "GOGC=300"]}}
	END
	echo "{\"Config\": \"$name.json\", \"RepoTags\": [\"$1\"], \"Layers\": [$layers]}"
}

# Usage: archive NAME FILE...
archive() {
	echo "[$(paste -sd, "$1.list")]" >manifest.json
	tar -cf "$images/$1.tar" manifest.json base.tar "${@:2}"
}

# The images get the names that kubeadm asks for, so that nothing is pulled.
for name in $("$control/kubeadm" config images list --kubernetes-version "$("$control/kubeadm" version -o short)"); do
	program=${name##*/} program=${program%:*}
	case $program in
	pause) image "$name" '["sleep", "inf"]' >>node.list && echo "$name" >"$images/pause" ;;
	coredns) image "$name" '["coredns"]' "$addons/coredns" >>node.list ;;
	etcd) image "${name%:*}:3.5.16-0" '["etcd"]' debian/usr/bin/etcd >>control.list ;;
	kube-proxy) image "$name" '["kube-proxy"]' "$control/$program" >>node.list ;;
	*) image "$name" "[\"$program\"]" "$control/$program" >>control.list ;;
	esac
done
image lab.test/shell:1 '["sleep", "inf"]' >>node.list
archive node {pause,shell}.json {coredns,kube-proxy}.{json,tar}
archive control {etcd,kube-apiserver,kube-controller-manager,kube-scheduler}.{json,tar}
cd "$out"
rm -rf "$work"
