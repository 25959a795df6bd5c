//go:build vm

package vmtest

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// fakeBuiltin takes a module's file away and claims that the kernel has it built in, so that only a real try can tell.
func fakeBuiltin(h *lab.Host, module string) (mend func()) {
	const tree = "cd /lib/modules/$(uname -r); "
	file := h.Sh(tree + `file=$(grep -o '^[^:]*/` + module + `\.ko\.xz' modules.dep)
		mv $file $file.away
		echo ${file%.xz} >>modules.builtin
		echo $file`)
	return func() {
		h.Sh(tree + "mv " + file + ".away " + file + `; sed -i '/\/` + module + `\.ko$/d' modules.builtin`)
	}
}

var blamedModule = regexp.MustCompile(`That step uses (\w+) `)

func TestVerificationNamesWhatTheKernelLacks(t *testing.T) {
	t.Parallel()
	// Each module comes with a word of the step that must fail without it.
	for mode, steps := range map[string]map[string]string{
		"nftables": {"nft_numgen": "numgen", "nft_fib_ipv4": "fib", "nft_masq": "masq"},
		"iptables": {"xt_statistic": "statistic match", "xt_recent": "recent match", "vxlan": "link of type vxlan"},
		"ipvs":     {"ip_vs_rr": "rr scheduler", "ip_set_bitmap_port": "bitmap:port", "dummy": "link of type dummy"},
	} {
		if !full && mode != "nftables" {
			continue
		}
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			args := lab.Args{"kube_proxy_mode": mode, "kube_network_plugin": "flannel"}
			h := lab.VM(t, withTools)
			broken := map[string]func(){}
			for module := range steps {
				broken[module] = fakeBuiltin(h, module)
			}

			// The test stops at the first refusal, so each mended module uncovers the next.
			for len(broken) > 0 {
				first := h.Apply(args)
				require.Equal(t, []string{"verify_failed"}, first.Codes("error"), first.Msg)
				assert.True(t, first.Failed && !first.Ready && !first.Verified)
				finding := first.Finding("verify_failed")
				blame := blamedModule.FindStringSubmatch(finding.Message)
				require.NotNil(t, blame, finding.Message)
				module := blame[1]
				require.Contains(t, broken, module, finding.Message)
				assert.Contains(t, finding.Subject, steps[module])
				assert.Contains(t, finding.Message, finding.Subject)

				retry := h.Apply(args)
				assert.True(t, retry.Failed && !retry.Ready && !retry.Changed, retry.Msg)
				assert.Equal(t, finding, retry.Finding("verify_failed"))

				broken[module]()
				delete(broken, module)
			}
			assert.True(t, h.MustApply(args).Verified)
		})
	}
}
