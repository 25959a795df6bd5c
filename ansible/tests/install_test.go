package tests_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const module = "kube_netprep.node.kube_netprep"

// checkout returns a repository that holds the working tree as a clone would.
func checkout(t *testing.T) string {
	dir := t.TempDir()
	sh(t, "sh", "-ec", `git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
		cd "$1" && git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm Test`, "sh", dir)
	return dir
}

func requireConverges(t *testing.T, h *lab.Host, run func() lab.Outcome, task string) {
	t.Helper()
	_, err := h.Try("command -v python3 python")
	require.Error(t, err, "the node has Python")

	first := run().Succeeded()
	require.Equal(t, []string{task}, first.Changes(), first.Output)
	assert.Equal(t, "1", h.Sh("sysctl -n net.ipv4.ip_forward"))

	second := run().Succeeded()
	assert.Empty(t, second.Changes())
	assert.True(t, second.Result(task, h.Name).Ready)
}

func requireDocumented(t *testing.T, c controller, name string) {
	t.Helper()
	page := c.run("ansible-doc", name).Succeeded().Output
	assert.Contains(t, page, "kube_proxy_mode")
	assert.Contains(t, page, "EXAMPLES")
	assert.NotContains(t, page, "WARNING")
}

func TestTheBareModuleRunsAdHoc(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		library := t.TempDir()
		sh(t, "scripts/build", filepath.Join(library, "kube_netprep"))
		sh(t, "cp", "ansible/library/kube_netprep.yml", library)
		h := lab.Node(t)
		c := bare(t, version, h).with("ANSIBLE_LIBRARY=" + library)

		requireConverges(t, h, func() lab.Outcome { return c.adHoc("kube_netprep", "kube_proxy_mode=nftables") }, "")
		h.Sh("nft --version")
		requireDocumented(t, c, "kube_netprep")
	}, newest)
}

// Every run of these tests also requires that Ansible prints no deprecation warning.
func TestTheTarballPreparesAuditsAndResetsWithoutGo(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		h := node(t, "node")
		c := installed(t, version, h)
		before := h.Fingerprint()

		requireConverges(t, h, func() lab.Outcome { return c.playbook("kube_netprep.node.prepare") }, prepareTask)
		assert.Contains(t, c.playbook(auditPlaybook).Succeeded().Output, "1 host: 1 ready.")
		assert.Contains(t, h.Sh(nodeCommand+" --version"), "kube_netprep ")
		requireDocumented(t, c, module)
		list := c.run("ansible-doc", "--list", "kube_netprep.node").Succeeded().Output
		assert.Contains(t, list, module)
		assert.NotContains(t, list, "WARNING")

		assert.Len(t, c.playbook("kube_netprep.node.reset").Succeeded().Changes(), 1)
		assert.Equal(t, before, h.Fingerprint())
	}, oldest, stable, newest)
}

func TestAnInstallFromGitBuildsOnFirstUse(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		h := node(t, "node")
		c := bare(t, version, h, node(t, "other"))
		c.run("ansible-galaxy", "collection", "install", "git+file://"+checkout(t)).Succeeded()
		requireDocumented(t, c, module)

		c.with("PATH="+pathWithoutGo(t)).adHoc(module, "").Failed("Go is missing")

		first := c.withGo().playbook("kube_netprep.node.prepare").Succeeded()
		assert.Equal(t, map[string]string{"node": "changed", "other": "changed"}, first.Statuses(prepareTask))
		assert.Empty(t, c.playbook("kube_netprep.node.prepare").Succeeded().Changes())

		shipped := sh(t, "cat", filepath.Join(installed(t, newest).collection(), "binaries/SHA256SUMS"))
		assert.Contains(t, shipped, h.Sh("readlink "+nodeCommand), "the build differs from the tarball's")
	}, oldest)
}

// pathWithoutGo holds what reaches a node, for a machine whose Go is in /usr/bin.
func pathWithoutGo(t *testing.T) string {
	dir := t.TempDir()
	sh(t, "sh", "-ec", `for p in ssh sftp scp nsenter setpriv; do ln -s "$(command -v $p)" "$1"; done`, "sh", dir)
	return dir
}

func TestTheRoleRunsFromAPlainCheckout(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		dir := checkout(t)
		sh(t, filepath.Join(dir, "scripts/build"))
		h := node(t, "node")
		c := bare(t, version, h).with("ANSIBLE_ROLES_PATH="+dir+"/ansible/roles", "ANSIBLE_LIBRARY="+dir+"/ansible/library")

		requireConverges(t, h, func() lab.Outcome { return c.play("roles: [kube_netprep]") }, prepareTask)
		assert.Contains(t, c.playbook(dir+"/ansible/playbooks/audit.yml").Succeeded().Output, "1 host: 1 ready.")
	}, newest)
}

func TestRunPreparesThrowawayNodesTwiceAndTestsTheirNetwork(t *testing.T) {
	lab.NeedRoot(t)
	t.Parallel()
	first, second, found := strings.Cut(sh(t, filepath.Join(checkout(t), "scripts/run")), "== Second run")
	require.True(t, found, first)
	assert.Contains(t, first, "+net.ipv4.ip_forward = 1")
	assert.Contains(t, first, "changed=1")
	assert.NotContains(t, second, "changed=1")
	assert.Regexp(t, `(?s)changed=0.*The network between the nodes works: 6 pairs tested\..*error mtu_black_hole: node3`, second)
}

func TestTheTarballHoldsBothBinariesAndTheirChecksums(t *testing.T) {
	t.Parallel()
	c := installed(t, newest)
	c.run("ansible-galaxy", "collection", "verify", "--offline", "kube_netprep.node").Succeeded()
	bin := filepath.Join(c.collection(), "binaries")
	assert.Equal(t, "kube_netprep-amd64: OK\nkube_netprep-arm64: OK", sh(t, "env", "-C", bin, "LC_ALL=C", "sha256sum", "-c", "SHA256SUMS"))

	sh(t, "scripts/need", "emulation")
	version := sh(t, "sed", "-n", "s/^version: //p", "galaxy.yml")
	assert.Contains(t, sh(t, "qemu-aarch64-static", bin+"/kube_netprep-arm64", "--version"), version)
	_, err := os.Stat(filepath.Join(c.collection(), "modules"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

// setMachine makes uname -m say this.
func setMachine(h *lab.Host, machine string) {
	h.WriteFile("/usr/local/bin/uname", "#!/bin/sh\n[ \"$1\" != -m ] || exec echo "+machine+"\nexec /usr/bin/uname \"$@\"\n")
}

// emulateARM makes a node pass for an arm64 one.
func emulateARM(t *testing.T, h *lab.Host) {
	sh(t, "scripts/need", "emulation")
	h.Put(sh(t, "sh", "-c", "command -v qemu-aarch64-static"), "/opt/lab/qemu")
	setMachine(h, "aarch64")
	// binfmt_misc would change the whole machine. Instead the node's sh hands the emulator the binary,
	// whether its arguments are in a file or on standard input.
	h.Sh(`rm /usr/bin/sh && cat >/usr/bin/sh <<'END' && chmod 755 /usr/bin/sh
#!/bin/bash
[[ $* != *qemu* ]] || exec /bin/dash "$@"
for arguments in / -; do
	set -- "${@//"\"\$m\" $arguments"/"/opt/lab/qemu \"\$m\" $arguments"}"
done
exec /bin/dash "$@"
END`)
}
