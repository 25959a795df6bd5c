#!/usr/bin/env bash
# Stands in for flannel's CNI program: it hands the node's subnet to the real bridge and host-local.
set -euo pipefail
[[ -d /opt/lab ]] || { echo "this CNI program runs only on a test host" >&2; exit 1; }
[[ $CNI_COMMAND != VERSION ]] || exec "${0%/*}/bridge"
saved=/var/lib/cni/flannel/$CNI_CONTAINERID
if [[ $CNI_COMMAND == ADD ]]; then
	# shellcheck disable=SC1091 # flannel.sh writes it.
	. /run/flannel/subnet.env
	ranges="[{\"subnet\": \"${FLANNEL_SUBNET/.1\//.0/}\"}]" routes="{\"dst\": \"$FLANNEL_NETWORK\"}"
	if [[ -n ${FLANNEL_IPV6_SUBNET:-} ]]; then
		ranges+=", [{\"subnet\": \"${FLANNEL_IPV6_SUBNET/::1\//::/}\"}]" routes+=", {\"dst\": \"$FLANNEL_IPV6_NETWORK\"}"
	fi
	mkdir -p "${saved%/*}"
	cat >"$saved" <<-END
		{"cniVersion": "0.3.1", "name": "cbr0", "type": "bridge", "hairpinMode": true, "ipMasq": false, "isDefaultGateway": true,
		 "isGateway": true, "mtu": $FLANNEL_MTU, "ipam": {"type": "host-local", "ranges": [$ranges], "routes": [$routes]}}
	END
fi
[[ -e $saved ]] || exit 0
"${0%/*}/bridge" <"$saved"
[[ $CNI_COMMAND != DEL ]] || rm "$saved"
