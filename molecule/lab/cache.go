package lab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func cacheDir() (string, error) {
	user, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(user, "kube_netprep", "lab")
	// The roots inside hold setuid programs and a known root password.
	return dir, os.MkdirAll(dir, 0o700)
}

// Cached returns the folder that build fills from the given inputs. Of all the processes that ask
// at once, one builds and the others wait. A build that was cut off is done again.
func Cached(name string, inputs []string, build func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:5]))
	held, err := lock(dir+".lock", unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer func() { _ = held.Close() }()

	if _, err := os.Stat(doneMark(dir)); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "lab: building %s, once\n", dir)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", fmt.Errorf("building %s: %w", dir, err)
	}
	return dir, os.WriteFile(doneMark(dir), nil, 0o644)
}

func doneMark(dir string) string { return filepath.Join(dir, "done") }

// lock holds a file lock until every copy of the returned file is closed.
func lock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
