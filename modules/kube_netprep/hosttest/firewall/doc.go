// Package firewall holds the tests in which the real firewalld, ufw, NetworkManager and systemd-networkd judge the module.
package firewall
