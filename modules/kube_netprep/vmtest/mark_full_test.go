//go:build vm && full

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// Some stable kernels of 2024 and 2025 had MARK for IPv4 alone. Here the module's entry for IPv6 gets another name.
func TestAKernelWithoutMARKForIPv6(t *testing.T) {
	t.Parallel()
	h, args := lab.VM(t, withTools), lab.Args{"kube_proxy_mode": "iptables"}
	assert.True(t, h.MustApply(args).Verified)

	// The signature goes, since the kernel refuses a wrong one and only notes a missing one.
	h.Sh(`rmmod xt_mark; xz -dc "$(modinfo -n xt_mark)" | head -c -28 >/run/xt_mark.ko
		last=$(LC_ALL=C grep -obUaP 'MARK\x00{25}\x02' /run/xt_mark.ko | tail -n1 | cut -d: -f1)
		printf X | dd of=/run/xt_mark.ko bs=1 seek=$last conv=notrunc
		insmod /run/xt_mark.ko; iptables -t mangle -A OUTPUT -j MARK --set-mark 1`)
	_, err := h.Try("ip6tables -t mangle -A OUTPUT -j MARK --set-mark 1")
	require.Error(t, err)
	again := args.With(lab.Args{"verify": "always"})
	assert.Contains(t, h.Apply(again).Finding("verify_failed").Message, "IPv6 iptables rule with the MARK target")

	h.Sh("sysctl -w net.ipv6.conf.all.disable_ipv6=1")
	assert.True(t, h.MustApply(again).Verified, "kube-proxy writes no IPv6 rules here")
}
