"""The shell lines that keep and run the module on a host.

Each is one line without single quotes, since Ansible quotes it again for every shell on the way.
In all of them $c is the cache, $d a digest and $m the binary to run. They print a newline before any answer,
because a login script may have left a line unfinished.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterable

CACHE = "/var/cache/kube_netprep"
# A symlink to the current binary, which is the command for people on the node.
_COMMAND = "$c/kube_netprep"

# A line that starts with one of these is a report to the plugin.
MISS = "kube_netprep-miss:"
NOEXEC = "kube_netprep-noexec:"
UNSAFE = "kube_netprep-unsafe:"

# stat does not follow a link, whose mode is never 700.
_PRIVATE = '[ -O $c ] && [ "$(stat -c %a $c)" = 700 ]'

FORGET = f"c={CACHE}; if {_PRIVATE}; then rm -rf $c; fi"

# Hashing the copy for every task would cost as much as running it. It is hashed as it is stored, and
# sealed with its inode's change time, which any later write moves and no program can set.
_DESCRIBE = 'stat -c "%a %i %s %z"'
_SEALED = (
    "[ -O $c ] && [ -f $c/.seal ] && read -r s <$c/.seal && "
    f'case $({_DESCRIBE} $c $m) in "700 "*"$s") true;; *) false;; esac'
)


def piped(command: str, arguments: str | None) -> str:
    """Feed the module these arguments, or else the line's own standard input."""
    return f"{command} -" if arguments is None else f"printf %s {shlex.quote(arguments)} | {command} -"


def _run_or_miss(command: str, *, has_input: bool) -> str:
    """End an if statement. On a miss the input is still read, so that its sender sees no broken pipe."""
    drain = "cat >/dev/null; " if has_input else ""
    return f'then echo; {command}; else {drain}echo; echo "{MISS}$(uname -m)"; fi'


def run_cached(digests: Iterable[str], command: str, *, has_input: bool) -> str:
    """Run the cached binary if it has one of the digests, or report a miss and the machine."""
    # On a noexec mount nothing passes -x.
    return (
        f"c={CACHE}; m=; for d in {' '.join(digests)}; do if [ -x $c/$d ]; then m=$c/$d; fi; done; "
        f'if [ -n "$m" ] && [ -L {_COMMAND} ] && {_SEALED}; '
        f"{_run_or_miss(command, has_input=has_input)}"
    )


def run_again(process: int, started: int, command: str, *, has_input: bool) -> str:
    """Run the binary of a process of ours, or report a miss. Its start time tells it from a later one with that ID."""
    return (
        f"m=/proc/{process:d}/exe; set -f; set -- $(cat /proc/{process:d}/stat 2>/dev/null); "
        f'if [ "$2 ${{22}}" = "(kube_netprep) {started:d}" ] && [ -O /proc/{process:d} ]; '
        f"{_run_or_miss(command, has_input=has_input)}"
    )


def run_uploaded(upload: str, digest: str, command: str, *, keep: bool) -> str:
    """Run an uploaded binary: from the cache if it may and can be kept there, else where it lies."""
    # The digest is taken of the private copy, which the login user can no longer change.
    store = (
        f"mkdir -m 700 $c 2>/dev/null; if {_PRIVATE}; then n=$c/new.$$; "
        'if (cp "$m" $n && chmod 700 $n && [ -x $n ] && [ "$(sha256sum <$n)" = "$d  -" ] && mv -f $n $c/$d && '
        f"umask 077 && {_DESCRIBE} $c/$d >$c/.seal) 2>/dev/null; then m=$c/$d; ln -sfn $d {_COMMAND}; "
        f'for o in $c/*; do [ "$o" = $m ] || [ "$o" = {_COMMAND} ] || rm -f "$o"; done; else rm -f $n; fi; '
        f"elif [ -e $c ] && [ -w ${{c%/*}} ]; then echo; echo {UNSAFE}; fi; "
    )
    return (
        f"c={CACHE}; d={digest}; m={shlex.quote(upload)}; {store if keep else ''}"
        f'if [ -x "$m" ]; then echo; {command}; else echo; echo {NOEXEC}; fi'
    )


def report(output: str, marker: str) -> str | None:
    """Return what follows the marker, if a line of the output starts with it."""
    return next((line[len(marker) :].strip() for line in output.splitlines() if line.startswith(marker)), None)
