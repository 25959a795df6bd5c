// Package switching tests the playbook switch_mode on a real cluster, and its hold on a node.
package switching
