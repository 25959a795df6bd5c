//go:build full

package main_test

import "testing"

func TestManySequencesOfOptions(t *testing.T) { runSequences(t, 14, 120) }
