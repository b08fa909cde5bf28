"""Writes the script that starts one contained command, from Sentinel or from another program's bash or zsh."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from shlex import join, quote

from sentinel_tui.sandbox.mount_table import Option

_REPORT = "/dev/.cwd"
_REPORTING = f"trap 'pwd 2>/dev/null >{_REPORT}' EXIT; eval \"set --; $1\""
_SCRIPT = """\
start=(-- {plain})
if [[ $1 ]]; then
  # This shell has variables that Sentinel never saw, so only known names stay.
  for name in $(compgen -e); do
    case $name in {kept}) ;; *) export -n "$name" ;; esac
  done
  # bash passes on, unlisted, the variables whose names it cannot hold.
  odd=(/usr/bin/env)
  while IFS== read -rd '' name _; do
    [[ $name == *[!A-Za-z0-9_]* ]] && odd+=(-u "$name")
  done </proc/self/environ
  export {added}
  start=({reporting})
  # A command that shares the person's terminal could type into it.
  {{ : </dev/tty; }} 2>/dev/null && start=(--new-session "${{start[@]}}")
fi
for try in 1 2 3; do
  words=()
{options}
  "${{odd[@]}}" "${{words[@]}}" --json-status-fd 9 "${{start[@]}}" 9>{status}
  code=$?
  # With no exit code on record the command never began: a socket went away while it was being covered.
  [[ $code == 1 && $(<{status}) != *exit-code* ]] || break
done
exit $code
"""


def write_launcher(
    stem: Path,
    options: Sequence[Option],
    shell: Sequence[str],
    command: str,
    kept: Collection[str],
    added: Mapping[str, str],
) -> tuple[list[str], str]:
    """Returns the arguments that run it, and the text for another shell, which also follows the final `cd`."""
    script, report = stem.with_suffix(".sh"), stem.with_suffix(".cwd")
    report.touch()
    conditions = (f"[[ -e {quote(each.while_exists)} ]] && " if each.while_exists else "" for each in options)
    text = _SCRIPT.format(
        plain=join([*shell, "-p", "-c", command]),
        reporting=join(["--bind", str(report), _REPORT, "--", *shell, "-p", "-c", _REPORTING, "bash", command]),
        kept="|".join(map(quote, ["PATH", *kept])),
        added=join(f"{name}={value}" for name, value in added.items()),
        options="\n".join(
            f"  {test}words+=({join(each.words)})" for test, each in zip(conditions, options, strict=True)
        ),
        status=quote(str(stem.with_suffix(".status"))),
    )
    if "\0" in text:
        raise ValueError("the command holds a null byte")
    script.write_bytes(os.fsencode(text))
    argv, where = [shell[-1], "-p", str(script)], quote(str(report))
    return argv, (
        f"{join(argv)} from-a-shell && sentinel_code=0 || sentinel_code=$?; "
        f'[ -s {where} ] && builtin cd -- "$(<{where})" 2>/dev/null; (exit $sentinel_code)'
    )
