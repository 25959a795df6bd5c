// Package result holds the public JSON types, which schemas/result.json defines, and fills them from the course of a run.
package result

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// Result is what the module prints.
type Result struct {
	ansible.Response
	// Outcome is nil when the host was never looked at.
	*Outcome
}

// Outcome is the part of a result that is about the host.
type Outcome struct {
	Ready          bool                     `json:"ready"`
	RebootRequired bool                     `json:"reboot_required"`
	Verified       bool                     `json:"verified"`
	Judged         Judged                   `json:"judged"`
	Mode           node.Mode                `json:"proxy_mode"`
	Reason         string                   `json:"proxy_mode_reason"`
	Modes          map[node.Mode]ModeStatus `json:"proxy_modes"`
	IPVSRequired   bool                     `json:"ipvs_required"`
	IPVSUsers      ansible.List[string]     `json:"ipvs_users"`

	Modules         ansible.List[Need]        `json:"modules"`
	Packages        ansible.List[Need]        `json:"packages"`
	Sysctls         ansible.List[Sysctl]      `json:"sysctls"`
	Flows           ansible.List[node.Flow]   `json:"flows"`
	Tunnels         ansible.List[node.Tunnel] `json:"tunnels"`
	AdmittedNodes   []string                  `json:"admitted_nodes"`
	TunnelAddresses ansible.List[netip.Addr]  `json:"tunnel_addresses"`
	NodeAddresses   []netip.Addr              `json:"node_addresses"`

	// Actions is never nil. It is no ansible.List, which would copy a large reset's text twice.
	Actions         []node.Action              `json:"actions"`
	Findings        ansible.List[node.Finding] `json:"findings"`
	Checks          ansible.List[node.Check]   `json:"checks"`
	Untested        string                     `json:"untested"`
	IgnorePreflight []string                   `json:"ignore_preflight_errors"`
	ProxyConfig     ProxyConfig                `json:"kube_proxy_config"`
	InstallerConfig map[string]any             `json:"installer_config"`
	KubeadmConfig   map[string]any             `json:"kubeadm_config"`
	Host            Host                       `json:"host"`
	Trace           []timeline.Entry           `json:"trace,omitempty"`
}

// Judged is what the host was judged for.
type Judged struct {
	KubeVersion string   `json:"kube_version"`
	Installer   string   `json:"installer"`
	Plugin      string   `json:"plugin"`
	Dataplane   string   `json:"dataplane"`
	Assumed     []string `json:"assumed"`
}

// ModeStatus says whether a mode could run on the host, and whether it does.
type ModeStatus struct {
	Viable  bool   `json:"viable"`
	Running bool   `json:"running"`
	Reason  string `json:"reason"`
}

// Need is a module or a package.
type Need struct {
	Name     string   `json:"name"`
	State    string   `json:"state"`
	NeededBy []string `json:"needed_by"`
}

// Sysctl is a key with the value that it needs.
type Sysctl struct {
	Name     string   `json:"name"`
	Value    string   `json:"value"`
	NeededBy []string `json:"needed_by"`
}

// Host is what was looked at.
type Host struct {
	Distribution string    `json:"distribution"`
	Kernel       string    `json:"kernel"`
	InUse        bool      `json:"in_use"`
	PreparedMode node.Mode `json:"prepared_mode"`
}

// Failure is the result of a run that never looked at the host.
func Failure(msg string, moduleArgs map[string]any) Result {
	return Result{Response: ansible.Failure(msg, moduleArgs)}
}
