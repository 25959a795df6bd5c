// Package compat holds the tests that keep a playbook, a program or a host of an earlier release working.
//
// testdata has a directory for each release, which these tests record from that release's checkout and binary:
//
//	KUBE_NETPREP_BINARY=BINARY go test . -record VERSION -checkout DIRECTORY
package compat
