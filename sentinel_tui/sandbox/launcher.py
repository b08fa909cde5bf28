"""Writes the script that starts one contained command, from Sentinel or from another program's bash or zsh."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from shlex import join, quote

from sentinel_tui.sandbox.mount_table import Option

_REPORT = "/dev/.cwd"
MAX_TRIES = 20
"""Each try leaves out the sockets that have gone, so only another one going at that very moment fails it."""
START_SIGNAL = "/dev/./null"
"""Appending to this tells the tracer that the set-up is over, and that all later calls are the command's."""
_WITH_STDERR = f': >>{START_SIGNAL} && exec "$@" 2>&8 8>&-'
"""bubblewrap's own errors go to a file, shown only after the last try. The command gets the real stderr back."""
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
for ((try = 0; try < {tries}; try++)); do
  words=()
{options}
  "${{odd[@]}}" "${{words[@]}}" {seccomp} --json-status-fd 9 "${{start[@]}}" 9>{status} 8>&2 2>{errors}
  code=$?
  # With no exit code on record the command never began: a socket went away while it was being covered.
  [[ $code == 1 && $(<{status}) != *exit-code* ]] || break
done
[[ -s {errors} ]] && printf '%s\\n' "$(<{errors})" >&2
exit $code
"""


def write_launcher(
    stem: Path,
    options: Sequence[Option],
    shell: Sequence[str],
    command: str,
    kept: Collection[str],
    added: Mapping[str, str],
    prefix: Sequence[str] = (),
    late_filter: Path | None = None,
    limits: str = "",
) -> tuple[list[str], str]:
    """Returns the arguments that run it, and the text for another shell, which also follows the final `cd`.

    `prefix` is a program that runs the rest of its arguments. `late_filter` is a seccomp filter for the command alone.
    `limits` is shell text that sets its resource limits, and ends in a semicolon.
    """
    script, report = stem.with_suffix(".sh"), stem.with_suffix(".cwd")
    report.touch()
    bash = shell[-1]
    start = [bash, "-p", "-c", limits + _WITH_STDERR, "bash", *shell, "-p", "-c"]
    text = _SCRIPT.format(
        plain=join([*start, command]),
        reporting=join(["--bind", str(report), _REPORT, "--", *start, reporting_cd(_REPORT), "bash", command]),
        kept="|".join(map(quote, ["PATH", *kept])),
        added=join(f"{name}={value}" for name, value in added.items()),
        options="\n".join(map(_script_line, options)),
        seccomp=f"--seccomp 7 7<{quote(str(late_filter))}" if late_filter else "",
        tries=MAX_TRIES,
        errors=quote(str(stem.with_suffix(".errors"))),
        status=quote(str(stem.with_suffix(".status"))),
    )
    if "\0" in text:
        raise ValueError("the command holds a null byte")
    script.write_bytes(os.fsencode(text))
    argv = [*prefix, bash, "-p", str(script)]
    return argv, following_cd(argv, str(report))


def reporting_cd(report: str) -> str:
    """Text for `bash -c` that runs its first argument, and keeps the working folder's path in the file `report`."""
    write = f"pwd 2>/dev/null >{quote(report)}"
    return f'{write}; trap {quote(write)} EXIT; eval "set --; $1"'


def following_cd(argv: Sequence[str], report: str) -> str:
    """Text for another shell, which runs a launcher and then moves to the folder in the file `report`."""
    where = quote(report)
    return (
        f"{join(argv)} from-a-shell && sentinel_code=0 || sentinel_code=$?; "
        f'[ -s {where} ] && builtin cd -- "$(<{where})" 2>/dev/null; (exit $sentinel_code)'
    )


def has_started(stem: Path) -> bool:
    """Whether the text for another shell has got as far as the command, or has failed to."""
    written = (stem.with_suffix(".cwd"), stem.with_suffix(".errors"))
    return any(file.exists() and file.stat().st_size for file in written)


def _script_line(option: Option) -> str:
    add = f"words+=({join(option.words)})"
    if option.while_exists:
        return f"  [[ -e {quote(option.while_exists)} ]] && {add}"
    return f"  {add}"
