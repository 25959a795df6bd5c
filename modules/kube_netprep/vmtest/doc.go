// Package vmtest holds the tests that need a real kernel. They have the build tag vm, and the slow ones full as well.
package vmtest
