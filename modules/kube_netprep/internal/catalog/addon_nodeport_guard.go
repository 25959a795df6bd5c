package catalog

var nodePortGuard = Component{
	Name: "cluster_clients", Evidence: Measured,
	When:     func(c Cluster) bool { return c.ManageFirewall && len(c.ClusterClients) > 0 },
	WhenText: "`manage_firewall` with `cluster_clients`",
	Why:      "A table of our own keeps NodePorts to the clients, because kube-proxy redirects them before the firewall sees them.",
	Modules:  names("nf_conntrack nf_tables nft_ct"), Tools: names("nft"),
}
