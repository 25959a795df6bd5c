package catalog

import "kube_netprep/modules/kube_netprep/internal/node"

// The official image of kube-proxy has nft 1.0.6, which crashes on the sets of newer releases.

// ProxyNFTMended is the first release whose image has an nft without that fault.
const ProxyNFTMended node.KubeVersion = 37

// ProxyListsOwnSets holds the first patch release of each version in which kube-proxy starts beside such a set, since
// it lists only its own table. Versions before these never got that change.
var ProxyListsOwnSets = map[node.KubeVersion]int{33: 11, 34: 7, 35: 4, 36: 0}
