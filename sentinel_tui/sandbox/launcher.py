"""Starts a contained command from another program's shell, bash or zsh."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from shlex import join, quote

_REPORT = "/dev/.cwd"
_INNER = f"trap 'pwd 2>/dev/null >{_REPORT}' EXIT; eval \"set --; $1\""


def shell_text(
    stem: Path,
    shell: Sequence[str],
    entrance: Sequence[str],
    command: str,
    kept: Collection[str],
    added: Mapping[str, str],
) -> str:
    """That shell has variables that Sentinel never saw, so all go but those named in `kept`."""
    script, report = stem.with_suffix(".sh"), stem.with_suffix(".cwd")
    report.touch()
    lines = [
        "for name in $(compgen -e); do",
        f'  case $name in {"|".join(map(quote, ["PATH", *kept]))}) ;; *) export -n "$name" ;; esac',
        "done",
        # bash passes on, unlisted, the variables whose names it cannot hold.
        "odd=()",
        "while IFS== read -rd '' name _; do",
        '  [[ $name == *[!A-Za-z0-9_]* ]] && odd+=(-u "$name")',
        "done </proc/self/environ",
        *(f"export {name}={quote(value)}" for name, value in added.items()),
        # A command that shares the person's terminal could type into it.
        "{ : </dev/tty; } 2>/dev/null && detach=--new-session || detach=",
        f'exec /usr/bin/env "${{odd[@]}}" {join([*entrance, "--bind", str(report), _REPORT])} $detach -- \\',
        join([*shell, "-c", _INNER, "bash", command]),
    ]
    script.write_bytes(os.fsencode("\n".join(lines)))
    where = quote(str(report))
    return (
        f"{join([shell[-1], '-p', str(script)])} && sentinel_code=0 || sentinel_code=$?; "
        f'[ -s {where} ] && builtin cd -- "$(<{where})" 2>/dev/null; (exit $sentinel_code)'
    )
