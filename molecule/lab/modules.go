package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

// sharedModules are what nodes use of this machine's kernel. A node cannot load a module, so the lab loads these for it.
// None of them makes an interface or a rule by being loaded. docs/testing.md names them all.
var sharedModules = strings.Fields(`overlay ifb veth bridge br_netfilter vxlan macvlan
	sch_ingress sch_tbf cls_bpf cls_u32 act_mirred xfrm_user
	nf_conntrack nf_conntrack_netlink nfnetlink_acct nfnetlink_log nfnetlink_queue
	nf_tables nft_chain_nat nft_compat nft_ct nft_fib_inet nft_fib_ipv4 nft_fib_ipv6 nft_limit nft_log nft_masq nft_nat
	nft_numgen nft_reject_ipv4 nft_reject_ipv6
	ip_tables iptable_filter iptable_mangle iptable_nat iptable_raw ipt_REJECT ipt_rpfilter
	ip6_tables ip6table_filter ip6table_mangle ip6table_nat ip6table_raw ip6t_REJECT ip6t_rpfilter
	ip_set ip_set_bitmap_port ip_set_hash_ip ip_set_hash_ipport ip_set_hash_ipportip ip_set_hash_ipportnet ip_set_hash_net
	xt_CT xt_MASQUERADE xt_NFLOG xt_TPROXY xt_addrtype xt_comment xt_conntrack xt_limit xt_mark xt_multiport xt_nat
	xt_nfacct xt_physdev xt_recent xt_set xt_socket xt_state xt_statistic xt_tcpudp`)

const bridgeSettings = "/proc/sys/net/bridge"

var loadSharedModules = sync.OnceValue(func() error {
	loaded, err := os.ReadFile("/proc/modules")
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(sharedModules), func(name string) bool {
		return strings.Contains("\n"+string(loaded), "\n"+name+" ")
	})
	if err != nil || len(missing) == 0 {
		return err
	}
	// Loading br_netfilter sends the traffic of this machine's bridges through its firewall, so that is turned off again at once.
	script := `modprobe -q ifb numifbs=0; modprobe -q -a "$@"`
	if _, err := os.Stat(bridgeSettings); err != nil {
		script += fmt.Sprintf("\nfor key in %s/bridge-nf-call-*; do [ ! -e $key ] || echo 0 >$key; done", bridgeSettings)
	}
	// A module that this kernel lacks is reported by the test that needs it.
	if _, err := output(bash(script, missing...)); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	return nil
})
