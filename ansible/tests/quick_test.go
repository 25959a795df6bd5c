//go:build !full

package tests_test

const full = false
