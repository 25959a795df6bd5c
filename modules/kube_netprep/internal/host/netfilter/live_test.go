package netfilter

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func rootWith(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{"proc/sys/kernel/osrelease": {Data: []byte("6.1.0\n")}}
	for name, content := range files {
		root[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return root
}

func TestOnlyALiveModuleMayBeAsked(t *testing.T) {
	const others, builtIn = "nf_tables_set 1 0 - Live 0x0\nnfnetlink 1 1 nf_tables, Live 0x0\n", "lib/modules/6.1.0/modules.builtin"
	for name, c := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"no module support": {nil, true},
		"loaded":            {map[string]string{"proc/modules": others + "nf_tables 1 0 - Live 0x0\n"}, true},
		"built in":          {map[string]string{"proc/modules": others, builtIn: "kernel/net/netfilter/nf_tables.ko\n"}, true},
		"loadable":          {map[string]string{"proc/modules": others, builtIn: "kernel/net/netfilter/nf_tables_set.ko\n"}, false},
		"no tree, built in": {map[string]string{"proc/modules": others, "proc/kallsyms": "0 T nft_do_chain\n"}, true},
		"no tree, loadable": {map[string]string{"proc/modules": others, "proc/kallsyms": "0 T __pfx_nft_do_chain\n"}, false},
	} {
		assert.Equal(t, c.want, mayAsk(rootWith(c.files), "nf_tables", "nft_do_chain"), name)
	}
}

func TestNfnetlinkIsSeenByItsSocket(t *testing.T) {
	const sockets = "sk Eth Pid Groups\n0000 0 12 00000000\n0000 16 0 00000000\n"
	assert.False(t, nfnetlinkIsLive(rootWith(map[string]string{"proc/net/netlink": sockets})))
	assert.True(t, nfnetlinkIsLive(rootWith(map[string]string{"proc/net/netlink": sockets + "0000 12 0 00000000\n"})))
}

func TestAnEmptyIPVSTableIsNotAsked(t *testing.T) {
	const headings = "IP Virtual Server version 1.2.1 (size=4096)\nProt LocalAddress:Port\n  -> RemoteAddress:Port\n"
	assert.False(t, hasServices(rootWith(nil)))
	assert.False(t, hasServices(rootWith(map[string]string{"proc/net/ip_vs": headings})))
	assert.True(t, hasServices(rootWith(map[string]string{"proc/net/ip_vs": headings + "FWM  00000007 rr\n"})))
}
