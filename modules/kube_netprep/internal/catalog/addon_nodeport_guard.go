package catalog

var nodePortGuard = Component{
	Name: "cluster_clients", Evidence: Measured,
	When:     func(c Cluster) bool { return c.ManageFirewall && c.LimitsClients() },
	WhenText: "`manage_firewall` with `cluster_clients`",
	Why:      "A table of our own keeps NodePorts and ClusterIPs to the clients, because kube-proxy redirects them before the firewall sees them.",
	Modules:  names("nf_conntrack nf_tables nft_ct"), Tools: names("nft"),
}
