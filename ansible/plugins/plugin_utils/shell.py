"""The shell lines that keep and run the module on a host.

Each is one line without single quotes, since Ansible quotes it again for every shell on the way.
In all of them $c is the cache, $d a digest and $m the binary to run.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping

CACHE = "/var/cache/kube_netprep"

# A line that starts with one of these is a report to the plugin.
MISS = "kube_netprep-miss:"
NOEXEC = "kube_netprep-noexec:"
UNSAFE = "kube_netprep-unsafe:"

# stat does not follow a link, whose mode is never 700.
_PRIVATE = '[ -O $c ] && [ "$(stat -c %a $c)" = 700 ]'

FORGET = f"c={CACHE}; if {_PRIVATE}; then rm -rf $c; fi"


def _intact(path: str) -> str:
    # On a noexec mount nothing passes -x.
    return f'[ -x {path} ] && [ "$(sha256sum <{path})" = "$d  -" ]'


def piped(command: str, arguments: str | None) -> str:
    """Feed the arguments, or else standard input, through a pipe that the become user can open."""
    source = "cat" if arguments is None else f"printf %s {shlex.quote(arguments)}"
    return f"{source} | {command} /proc/self/fd/0"


def run_cached(digests: Mapping[str, str], command: str, *, has_input: bool) -> str:
    """Run the cached binary for this machine, or report a miss and the machine."""
    cases = "".join(f"{machine}) d={digest};; " for machine, digest in digests.items())
    drain = "cat >/dev/null; " if has_input else ""
    return (
        f"c={CACHE}; a=$(uname -m); case $a in {cases}*) d=none;; esac; m=$c/$d; "
        f"if [ -d /proc/self/fd ] && {_PRIVATE} && {_intact('$m')}; "
        f'then {command}; else {drain}echo; echo "{MISS}$a"; fi'
    )


def run_uploaded(upload: str, digest: str, command: str, *, keep: bool) -> str:
    """Run an uploaded binary: from the cache if it may and can be kept there, else where it lies."""
    # The digest is taken of the private copy, which the login user can no longer change.
    store = (
        f"mkdir -m 700 $c 2>/dev/null; if {_PRIVATE}; then n=$c/new.$$; "
        f'if (cp "$m" $n && chmod 700 $n && {_intact("$n")} && mv -f $n $c/$d) 2>/dev/null; then m=$c/$d; '
        'for o in $c/*; do [ "$o" = $m ] || rm -f "$o"; done; else rm -f $n; fi; '
        f"elif [ -e $c ] && [ -w ${{c%/*}} ]; then echo; echo {UNSAFE}; fi; "
    )
    return (
        f"c={CACHE}; d={digest}; m={shlex.quote(upload)}; {store if keep else ''}"
        f'if [ -x "$m" ]; then {command}; else echo; echo {NOEXEC}; fi'
    )


def report(output: str, marker: str) -> str | None:
    """Return what follows the marker, if a line of the output starts with it."""
    return next((line[len(marker) :].strip() for line in output.splitlines() if line.startswith(marker)), None)
