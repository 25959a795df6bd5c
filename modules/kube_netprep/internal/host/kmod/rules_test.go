package kmod

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const ruleFile = "/etc/modprobe.d/m.conf"

// What each file does to xt_set, which needs ip_set.
var ruleCases = map[string]string{
	"# blacklist xt_set\n\n\tblacklist\txt-set  # why": "3 xt_set: blacklist xt-set # why",
	"options a \\\n b=1\nblack\\\nlist \\\n xt_set":    "3 xt_set: blacklist xt_set",
	"# a comment goes on \\\nblacklist xt_set":         "",
	"blacklist xt_set\r\n":                             "",
	"blacklist ip_set\nblacklist xt_*\nblacklist":      "",
	"blacklist veth xt_set":                            "",
	"install xt_set /bin/true\r\n":                     "1 xt_set: install xt_set /bin/true",
	"install ip-se[r-t] /bin/false":                    "1 ip_set: install ip-se[r-t] /bin/false",
	"install xt_set":                                   "",
	"alias xt_set off":                                 "1 xt_set: alias xt_set off",
	"alias ip_set off\nalias xt_set xt-set":            "",

	"install ip_set /sbin/modprobe --ignore-install ip_set $CMDLINE_OPTS && /sbin/sysctl --system": "",
	"install xt_set logger x; modprobe -qi xt-set\ninstall xt_set /bin/true":                       "",
	"install xt_set insmod /opt/xt_set.ko":                                                         "",
	"install xt_set modprobe -i veth":                                                              "1 xt_set: install xt_set modprobe -i veth",
	"install xt_set /bin/true # modprobe -i xt_set":                                                "1 xt_set: install xt_set /bin/true # modprobe -i xt_set",
	"install xt_set /bin/true\nsoftdep xt_set pre: dm_mod":                                         "",
}

func observeXTSet(t *testing.T, set files) node.Module {
	return observeLive(rootWith(t, treeAt(folder), set), release, []string{"xt_set"}).Current.Modules["xt_set"]
}

func TestDirectives(t *testing.T) {
	for content, want := range ruleCases {
		module := observeXTSet(t, files{ruleFile: content})
		if want == "" {
			assert.Equal(t, loadable, module, content)
			continue
		}
		require.Equal(t, node.Blocked, module.State, content)
		assert.Equal(t, ruleFile, module.Blocks[0].File)
		assert.Equal(t, want, fmt.Sprintf("%d %s: %s", module.Blocks[0].Line, module.Blocks[0].Module, module.Blocks[0].Directive))
	}
}

func TestTheKernelCommandLine(t *testing.T) {
	for arguments, want := range map[string][]node.Block{
		"ro modprobe.blacklist=a,xt_set modprobe.blacklist=b":         {{Module: "xt_set", File: commandLine, Directive: "modprobe.blacklist=a,xt_set"}},
		`module-blacklist="a,ip_set"`:                                 {{Module: "ip_set", File: commandLine, Directive: "module-blacklist=a,ip_set"}},
		"modprobe.blacklist=ip_set,xt-set rd.driver.blacklist=xt_set": nil,
		"module_blacklist=xt_set module_blacklist=a":                  nil,
		"module_blacklist=xt-set -- module_blacklist=xt_set":          nil,
	} {
		assert.Equal(t, want, observeXTSet(t, files{commandLine: arguments + "\n"}).Blocks, arguments)
	}
}

func TestABlockIsReportedForAllButABuiltInModule(t *testing.T) {
	block := func(module string, line int) []node.Block {
		return []node.Block{{Module: module, File: ruleFile, Line: line, Directive: "blacklist " + module}}
	}
	assertModules(t, modules{
		"ip_set": {State: node.Loaded, OnDisk: true, Blocks: block("ip_set", 1)},
		"veth":   {State: node.Absent, Blocks: block("veth", 2)},
		"ip_vs":  builtin,
	}, treeAt(folder), files{"/proc/modules": "ip_set 1 0 - Live 0x0", ruleFile: "blacklist ip_set\nblacklist veth\nblacklist ip_vs"})
}

func FuzzDirectives(f *testing.F) {
	for content := range ruleCases {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		// The empty line ends whatever the content left open.
		directives := parseDirectives(ruleFile, content+"\n\nblacklist xt_set")
		last := directives[len(directives)-1]
		require.Equal(t, "blacklist xt_set", last.text)
		require.Equal(t, strings.Count(content, "\n")+3, last.line)

		r := rules{}
		for _, d := range append(directives, parseCommandLine(content)...) {
			require.NotContains(t, d.text, "\n")
			r[d.command] = append(r[d.command], d)
		}
		none := func() []directive { return nil }
		require.NotNil(t, r.blocks("xt_set", nil, none))
		for _, block := range r.blocks("veth", []string{"ip_set"}, none) {
			require.Contains(t, []string{"veth", "ip_set"}, block.Module)
		}
	})
}
