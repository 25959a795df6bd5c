//go:build !full

package doctor

const full = false
