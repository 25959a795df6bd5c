package step

import (
	"path"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// InstallPackage installs a package that is absent.
type InstallPackage struct{ Name string }

// Resource implements Step.
func (InstallPackage) Resource() Resource { return Packages }

// Action implements Step.
func (s InstallPackage) Action() node.Action {
	return node.Action{Kind: node.KindPackage, Name: s.Name, Before: new("absent"), After: new("present")}
}

// LoadModule loads a kernel module.
type LoadModule struct{ Name string }

// Resource implements Step.
func (LoadModule) Resource() Resource { return Modules }

// Action implements Step.
func (s LoadModule) Action() node.Action {
	return node.Action{Kind: node.KindModule, Name: s.Name, Before: new("unloaded"), After: new("loaded")}
}

// SetSysctl gives a key of the running kernel a value.
type SetSysctl struct {
	Name, Value string
	// Before is nil for a key that comes with a module that is not loaded yet.
	Before *string
}

// Resource implements Step.
func (SetSysctl) Resource() Resource { return Sysctls }

// Action implements Step.
func (s SetSysctl) Action() node.Action {
	return node.Action{Kind: node.KindSysctl, Name: s.Name, Before: s.Before, After: &s.Value}
}

// Command has the same effect when it is pasted into a root shell.
func (s SetSysctl) Command() string { return words.Command("sysctl", "-w", s.Name+"="+s.Value) }

// PutFile replaces one of our files as a whole. A nil After removes it, and a nil Before says that it does not exist.
type PutFile struct {
	Path          string
	Before, After *string
}

// Resource implements Step.
func (PutFile) Resource() Resource { return Files }

// Action implements Step.
func (s PutFile) Action() node.Action {
	return node.Action{Kind: node.KindFile, Name: s.Path, Before: s.Before, After: s.After}
}

// Command has the same effect when it is pasted into a root shell.
func (s PutFile) Command() string {
	if s.After == nil {
		return words.Command("rm", "-f", s.Path)
	}
	lines := strings.Split(strings.TrimSuffix(*s.After, "\n"), "\n")
	return words.Script(words.Command("mkdir", "-p", path.Dir(s.Path)),
		words.Command(append([]string{"printf", `%s\n`}, lines...)...)+" > "+words.Command(s.Path))
}

// RemoveObject removes something that kube-proxy or a network plugin left in the kernel.
type RemoveObject struct{ Object *node.Object }

// present is shared, since a large node has tens of thousands of objects.
var present = new("present")

// Resource implements Step.
func (RemoveObject) Resource() Resource { return ProxyObjects }

// Action implements Step.
func (s RemoveObject) Action() node.Action {
	return node.Action{Kind: s.Object.Kind, Name: s.Object.String(), Before: present}
}
