package tests_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// awkward needs quoting in every shell on the way, and must arrive as it is.
const awkward = `it's "$home" \ é 100%s`

// thrice runs the module when it is not cached, when it is, and on a value that it quotes back.
const thrice = `
tasks:
  - {name: upload, ` + module + `: {}}
  - {name: cached, ` + module + `: {}}
  - {name: awkward, ` + module + `: {verify: "{{ lookup('env', 'AWKWARD') }}"}, ignore_errors: true}`

// operations counts the commands and transfers in the -vvv output of the task with this name.
func operations(o lab.Outcome, task string) int {
	_, rest, _ := strings.Cut(o.Output, "TASK ["+task+"]")
	own, _, _ := strings.Cut(rest, "TASK [")
	return strings.Count(own, "SSH: EXEC")
}

func TestACachedTaskIsOneOperationWithEveryBecomeMethod(t *testing.T) {
	su := []string{"ANSIBLE_BECOME_METHOD=su"}
	onVersions(t, func(t *testing.T, version string) {
		h := node(t, "node")
		c := installed(t, version, h).with("AWKWARD=" + awkward)
		for _, way := range []struct {
			name, setUp string
			env         []string
		}{
			{name: "sudo with pipelining"},
			{name: "su with pipelining", env: su},
			{name: "su", env: append(su, "ANSIBLE_PIPELINING=false")},
			{"sudo with requiretty", "echo Defaults requiretty >/etc/sudoers.d/tty", []string{"ANSIBLE_PIPELINING=false"}},
		} {
			t.Run(way.name, func(t *testing.T) {
				h := h.For(t)
				h.Sh("rm -rf " + cache + " " + bootFile + "\n" + way.setUp)
				o := c.in(t).with(way.env...).play(thrice, "-vvv", "-e", "ansible_become_password="+lab.RootPassword).Succeeded()

				assert.Equal(t, []string{"upload"}, o.Changes())
				assert.Equal(t, 1, operations(o, "cached"))
				assert.Contains(t, o.Result("awkward", "node").Msg, awkward)
				assert.Equal(t, "700 root\n700 root", h.Sh("stat -c '%a %U' "+cache+" "+cachedBinary))
				assert.Empty(t, h.Sh("ls -A /home/"+lab.User+"/.ansible/tmp"))
			})
		}
	}, newest)
}

func TestTaskKeywords(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		h, other := lab.Node(t), node(t, "other")
		// The wrapper shows what a package manager is given.
		h.Sh(`mv /usr/bin/apt-get /usr/bin/apt-get.real`)
		h.WriteFile("/usr/bin/apt-get", "#!/bin/sh\necho \"$http_proxy\" >/run/proxy\nexec /usr/bin/apt-get.real \"$@\"\n")
		h.Sh("echo Defaults logfile=/run/sudo.log, loglinelen=0 >/etc/sudoers.d/log")

		o := installed(t, version, h, other).with("ANSIBLE_PIPELINING=false").play(`
tasks:
  - name: environment
    `+module+`: {kube_proxy_mode: nftables, kubeadm_ignore_preflight_errors: [public]}
    environment: {http_proxy: "http://proxy.invalid/?a=b c&d"}
  - name: cached environment
    `+module+`: {kube_proxy_mode: iptables, kubeadm_ignore_preflight_errors: [public]}
    environment: {http_proxy: "http://proxy.invalid/?e=f g&h"}
  - name: no_log
    `+module+`: {kubeadm_ignore_preflight_errors: [sec-ret]}
    no_log: true
    register: hidden
  - assert: {that: "hidden.ignore_preflight_errors | length == 1", quiet: true}
  - name: large
    `+module+`: {kubeadm_ignore_preflight_errors: "{{ range(900) | map('string') | map('regex_replace', '^', 'x' * 200) | list }}"}
  - name: delegated loop
    `+module+`: {kube_proxy_mode: "{{ item }}"}
    loop: [nftables, nftables]
    delegate_to: other
  - name: omitted
    `+module+`: {kube_proxy_mode: "{{ omit }}", kube_version: 1.34}
`, "--limit", "node", "-vvv").Succeeded()

		assert.Equal(t, "http://proxy.invalid/?e=f g&h", h.Sh("cat /run/proxy"))
		assert.NotContains(t, o.Output, "sec-ret")
		assert.Contains(t, h.ReadFile("/run/sudo.log"), "public")
		assert.NotContains(t, h.ReadFile("/run/sudo.log"), "sec-ret")
		assert.Len(t, o.Result("large", "node").IgnorePreflightErrors, 900)

		var loop struct{ Results []lab.Result }
		o.Decode("delegated loop", "node", &loop)
		require.Len(t, loop.Results, 2)
		assert.Equal(t, []bool{true, false}, []bool{loop.Results[0].Changed, loop.Results[1].Changed})
		assert.Equal(t, "nftables", other.Check(nil).ProxyMode)
	}, oldest)
}

func TestAsync(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		h := lab.Node(t, lab.With("python"))
		o := installed(t, version, h).play(`
tasks:
  - {name: check, ` + module + `: {}, async: 120, poll: 1, check_mode: true}
  - {name: job, ` + module + `: {}, async: 120, poll: 1}
  - {name: command, raw: ` + nodeCommand + ` --version, changed_when: false}
  - {name: after, ` + module + `: {}}
  - {name: reset, ` + module + `: {state: absent}, async: 120, poll: 1}`).Succeeded()

		assert.Equal(t, []string{"check", "job", "reset"}, o.Changes())
		assert.True(t, o.Result("job", "node").Ready)
		assert.False(t, exists(h, cache))
		assert.False(t, exists(h, bootFile))
	}, newest)
}

func TestTheCache(t *testing.T) {
	t.Parallel()
	h := node(t, "node")
	c := installed(t, newest, h)

	before := h.Fingerprint()
	assert.Len(t, c.adHoc(module, "", "--check").Succeeded().Changes(), 1)
	require.Equal(t, before, h.Fingerprint(), "check mode left something")

	h.Sh("mkdir -m 700 " + cache + " && touch " + cache + "/older-version")
	c.adHoc(module, "").Succeeded()
	digest := h.Sh("readlink " + nodeCommand)
	require.Equal(t, digest+"  -", h.Sh("sha256sum <"+nodeCommand))
	require.Equal(t, digest+"\nkube_netprep", h.Sh("ls "+cache), "an older version stayed")
	binary := cache + "/" + digest

	for name, tamper := range map[string]string{
		"was replaced": "printf '#!/bin/sh\\ntouch /run/planted' >" + binary,
		"has other bytes, but its size and date": "touch -r " + binary + " /run/date; printf XXXX | dd conv=notrunc of=" + binary +
			"; touch -r /run/date " + binary,
	} {
		t.Run("does not run a binary that "+name, func(t *testing.T) {
			h := h.For(t)
			h.Sh(tamper)
			assert.True(t, c.in(t).adHoc(module, "").Succeeded().Result("", "node").Ready)
			assert.Equal(t, digest+"  -", h.Sh("sha256sum <"+binary))
			assert.False(t, exists(h, "/run/planted"))
		})
	}

	for name, spoil := range map[string]string{
		"is open to others":    "chmod 777 " + cache,
		"belongs to another":   "chown " + lab.User + " " + cache,
		"is a link to another": "mv " + cache + " /opt/elsewhere; ln -s /opt/elsewhere " + cache,
	} {
		t.Run("is not used if it "+name, func(t *testing.T) {
			h := h.For(t)
			// Only the folder is at fault: the planted program has the right name and a seal.
			h.Sh("rm -rf " + cache + " /opt/elsewhere; mkdir -m 700 " + cache + "; " + spoil)
			h.WriteFile(binary, "#!/bin/sh\ntouch /run/planted\n")
			h.Sh("ln -s " + digest + " " + nodeCommand)
			h.Sh("stat -c '%a %i %s %z' " + binary + " >" + cache + "/.seal")
			o := c.in(t).adHoc(module, "").Succeeded()
			assert.Contains(t, o.Prose(), cache+" is not a directory of mode 0700")
			assert.False(t, exists(h, "/run/planted"))
			assert.Contains(t, h.ReadFile(binary), "planted")
			h.Sh("rm -r " + cache)
		})
	}

	t.Run("stays after a reset that is only checked or is refused", func(t *testing.T) {
		h, c := h.For(t), c.in(t)
		c.adHoc(module, "").Succeeded()
		c.adHoc(module, "state=absent", "--check").Succeeded()
		runKubeProxy(t, h, "iptables")
		c.adHoc(module, "state=absent").Failed("node_in_use")
		assert.True(t, exists(h, binary))

		c.adHoc(module, "state=' Absent' force=yes").Succeeded()
		assert.False(t, exists(h, cache))
	})
}

func TestHostsThatCannotRunIt(t *testing.T) {
	t.Parallel()
	const noexecHome = "mount -t tmpfs -o noexec,uid=ops tmpfs /home/ops/.ansible"
	const noexecCache = "mount -t tmpfs -o noexec,mode=755 tmpfs /var/cache"
	setUps := map[string]string{
		"home": noexecHome, "cache": noexecCache, "both": noexecHome + ";" + noexecCache,
		"read-only": "mount -t tmpfs -o ro tmpfs /var/cache", "riscv": "true", "user": "true",
	}
	hosts := map[string]*lab.Host{}
	var all []*lab.Host
	for name, setUp := range setUps {
		h := node(t, name)
		h.Sh("mkdir -p /home/ops/.ansible; chown ops /home/ops/.ansible;" + strings.ReplaceAll(setUp, "uid=ops", "uid=$(id -u ops)"))
		hosts[name], all = h, append(all, h)
	}
	setMachine(hosts["riscv"], "riscv64")
	c := installed(t, newest, all...).grouped("user ansible_become=false")

	o := c.adHoc(module, "").Failed()
	assert.Equal(t, map[string]string{
		"home": "changed", "cache": "changed", "read-only": "changed", "both": "failed", "riscv": "failed", "user": "failed",
	}, o.Statuses(""))
	assert.Contains(t, o.Result("", "both").Msg, "noexec")
	assert.Contains(t, o.Result("", "both").Msg, "ansible_remote_tmp")
	assert.Contains(t, o.Result("", "riscv").Msg, "no binary for the architecture 'riscv64'")
	assert.Contains(t, o.Result("", "user").Msg, "become: true")
	assert.NotContains(t, o.Prose(), "is not a directory of mode 0700")
	assert.Empty(t, hosts["cache"].Sh("find /var/cache -type f"))

	c.write(filepath.Join(c.collection(), "binaries/kube_netprep-amd64"), "damaged")
	c.adHoc(module, "", "--limit", "cache").Failed("does not match its checksum")
}

func TestTheResultIsFoundAfterLoginOutputWithoutANewline(t *testing.T) {
	t.Parallel()
	h := node(t, "node")
	h.WriteFile("/etc/ssh/sshrc", "printf 'Maintenance on Friday'\n")
	// With become, the line that announces its success would end the unfinished one.
	c := installed(t, stable, h).grouped("node ansible_become=false ansible_user=root").
		with("ANSIBLE_REMOTE_TMP=/var/tmp", "ANSIBLE_SSH_TRANSFER_METHOD=piped")
	assert.Contains(t, c.adHoc("raw", "echo now").Succeeded().Output, "Fridaynow")

	o := c.play(thrice).Succeeded()
	assert.Equal(t, []string{"upload"}, o.Changes())
	assert.True(t, o.Result("cached", "node").Ready)
}
