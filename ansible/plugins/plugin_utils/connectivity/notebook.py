"""Carries what the visits learn from one task to the next.

Registered variables would do, but every host would then hold every other's data, and a callback could print the secret.
The files are in Ansible's private temporary directory, which it removes when it ends.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any


class Notebook:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def open(self) -> None:
        self.discard()
        self._directory.mkdir(mode=0o700)

    def discard(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)

    def write(self, page: str, value: Any) -> None:
        (self._directory / page).write_text(json.dumps(value), encoding="utf-8")

    def read(self, page: str) -> Any:
        """Return what was written, or None."""
        path = self._directory / page
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def tear_out(self, page: str) -> None:
        (self._directory / page).unlink(missing_ok=True)

    def stamp(self, page: str) -> None:
        """Note the time. Any number of hosts may do so at once."""
        (self._directory / page).touch()

    def stamped(self, page: str) -> float:
        return (self._directory / page).stat().st_mtime
