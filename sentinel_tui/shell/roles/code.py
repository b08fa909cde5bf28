"""The roles for text that is code, in the shell's language or another."""

from sentinel_tui.shell import languages
from sentinel_tui.shell.roles.call import ProgramCall
from sentinel_tui.shell.roles.paths import read_if_file


def as_code(call: ProgramCall, value: str, flag: str) -> None:
    call.builder.inline = "It runs inline code."


def as_shell(call: ProgramCall, value: str, flag: str) -> None:
    call.builder.shell_texts.append(value)


def as_sql(call: ProgramCall, value: str, flag: str) -> None:
    grade = languages.sql_grade(value)
    if grade == "destroy":
        call.builder.raise_to("destroy", "It drops or deletes data.")
    elif grade == "opaque":
        call.builder.inline = "It is more than a plain query."
    else:
        call.builder.flags.add("<query>")


def as_sed(call: ProgramCall, value: str, flag: str) -> None:
    _as_script(call, "sed", is_harmless=languages.sed_only_edits_its_stream(value))


def as_awk(call: ProgramCall, value: str, flag: str) -> None:
    _as_script(call, "awk", is_harmless=languages.awk_only_prints(value))


def as_jq(call: ProgramCall, value: str, flag: str) -> None:
    _as_script(call, "jq", is_harmless=languages.jq_only_filters(value))


def as_yq(call: ProgramCall, value: str, flag: str) -> None:
    """Where its first word names a file, yq takes that for its input."""
    as_jq(call, value, flag)
    read_if_file(call, value)


def _as_script(call: ProgramCall, language: str, *, is_harmless: bool) -> None:
    if not is_harmless:
        call.builder.inline = f"Its {language} script may write files, read others or run commands."
        call.builder.raise_to("run", call.builder.inline)
