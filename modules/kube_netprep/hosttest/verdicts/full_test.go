//go:build full

package verdicts_test

func init() { seeds = 60 }
