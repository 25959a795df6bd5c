"""Finds the module's binaries on the controller, and builds them when there is only the source."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ansible import constants
from ansible.errors import AnsibleActionFail

# Go's name for each architecture, and what `uname -m` calls it.
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_ELF_MACHINES = {b"\x3e\x00": "amd64", b"\xb7\x00": "arm64"}

# The plugins are at the top of the tarball, and under ansible/ beside the source.
_ABOVE_PLUGINS = Path(__file__).resolve().parents[3]
_SHIPPED = _ABOVE_PLUGINS / "binaries"
_LIBRARY = _ABOVE_PLUGINS / "library" / "kube_netprep"
_SOURCE = _ABOVE_PLUGINS.parent


class Binary(NamedTuple):
    path: Path
    digest: str


def at_hand() -> dict[str, Binary]:
    """Return the binaries that need no building, by architecture. It hashes none of them."""
    if _SHIPPED.is_dir():
        rows = (line.split() for line in (_SHIPPED / "SHA256SUMS").read_text().splitlines())
        return {name.rpartition("-")[2]: Binary(_SHIPPED / name, digest) for digest, name in rows}
    folder, stamp = _build_folder(), _stamp()
    return {arch: Binary(path, path.suffix[1:]) for arch in _MACHINES for path in folder.glob(f"{arch}.{stamp}.*")}


def for_machine(machine: str) -> Binary:
    """Return the binary for a host whose `uname -m` says this."""
    arch = next((arch for arch, name in _MACHINES.items() if name == machine), None)
    if arch is None:
        known = " and ".join(_MACHINES.values())
        raise AnsibleActionFail(
            f"kube_netprep has no binary for the architecture {machine!r}, only for {known}. "
            "In a checkout, run `make build` with GOARCH set, and use the module from ansible/library."
        )
    if arch not in at_hand():
        _add(arch)
    binary = at_hand()[arch]
    if _digest(binary.path) != binary.digest:
        remedy = "install the collection again" if _SHIPPED.is_dir() else "remove it"
        raise AnsibleActionFail(f"{binary.path} does not match its checksum: {remedy}.")
    return binary


def _add(arch: str) -> None:
    folder = _build_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Every fork of a play gets here at once.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if arch in at_hand():
            return
        for old in folder.glob(f"{arch}.*"):
            old.unlink()
        fresh = folder / f"{arch}.new"
        if _library_arch() == arch:
            shutil.copyfile(_LIBRARY, fresh)
        else:
            _build(arch, fresh)
        fresh.rename(folder / f"{arch}.{_stamp()}.{_digest(fresh)}")


def _build(arch: str, output: Path) -> None:
    if shutil.which("go") is None:
        raise AnsibleActionFail(
            f"kube_netprep was installed from source, and Go is missing on the controller to build it for {arch}. "
            "Put go on PATH, or install the tarball that `make dist` gives, which needs no Go."
        )
    done = subprocess.run(
        [_SOURCE / "scripts" / "build", output],
        env={**os.environ, "GOARCH": arch},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise AnsibleActionFail(f"Go could not build kube_netprep for {arch}:\n{done.stderr[-2000:]}")


def _library_arch() -> str | None:
    """Return the architecture of what `make build` left in a checkout."""
    if not _LIBRARY.is_file():
        return None
    with _LIBRARY.open("rb") as file:
        return _ELF_MACHINES.get(file.read(20)[18:])


def _build_folder() -> Path:
    return Path(constants.ANSIBLE_HOME) / "kube_netprep" / _short_digest(str(_SOURCE))


def _stamp() -> str:
    """Return a name that changes whenever a build could."""
    stats = ((path, os.stat(path)) for path in _inputs() if os.path.exists(path))
    return _short_digest(repr(sorted((path, stat.st_size, stat.st_mtime_ns) for path, stat in stats)))


def _inputs() -> Iterator[str]:
    yield from map(str, (_LIBRARY, _SOURCE / "go.mod", _SOURCE / "galaxy.yml", _SOURCE / "scripts" / "build"))
    for top in ("modules", "schemas"):
        for folder, children, names in os.walk(_SOURCE / top):
            children[:] = (child for child in children if child != "testdata")
            yield from (os.path.join(folder, name) for name in names if not name.endswith("_test.go"))


def _short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
