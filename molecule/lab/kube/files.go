package kube

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

//go:embed files peer
var sources embed.FS

func source(name string) string {
	text, err := sources.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// run runs a program of this machine in the repository.
func run(argv ...string) error {
	root, err := lab.RepoRoot()
	if err != nil {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

// kubernetesFiles is the cached folder with kubeadm, kubelet, kubectl and the images.
func kubernetesFiles(t testing.TB) string {
	script, tools := source("files/images.sh"), []string{lab.Tool(t, "control-plane"), lab.Tool(t, "cluster-addons")}
	dir, err := lab.Cached("kubernetes", []string{script, Version}, func(dir string) error {
		return run("bash", "-c", "umask 022\n"+script, "images", dir, tools[0], tools[1])
	})
	require.NoError(t, err)
	return dir
}

// PeerFiles is the cached folder with the program that serves and makes the tests' calls, at /opt/lab/peer.
func PeerFiles(t testing.TB) string {
	dir, err := lab.Cached("peer", []string{source("peer/main.go"), source("peer/serve.go"), source("peer/call.go")}, func(dir string) error {
		return run("go", "build", "-o", filepath.Join(dir, "root", peer), "./molecule/lab/kube/peer")
	})
	require.NoError(t, err)
	return dir
}

// Release returns a folder with the source of an earlier commit, for Options.Source. It needs the repository's history.
func Release(t testing.TB, commit string) string {
	t.Helper()
	lab.NeedRoot(t)
	dir, err := lab.Cached("release", []string{commit}, func(dir string) error {
		return run("bash", "-eo", "pipefail", "-c", `git archive "$1" | tar -x -C "$2"; "$2/scripts/build"`, "release", commit, dir)
	})
	require.NoError(t, err)
	return dir
}
