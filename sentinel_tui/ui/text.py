"""Outside text, made safe to draw. Widgets are given Text from here, never a str that could be read as markup."""

import re
from collections.abc import Iterable
from itertools import chain, pairwise

from rich.text import Text

from sentinel_tui.checkpoints.records import Change
from sentinel_tui.printable import printable
from sentinel_tui.ui.palette import Palette

MAX_HIGHLIGHTED = 20_000
MAX_LINE = 2_000
_FILE_START = re.compile(r"(?m)^(?=diff --git )")
_LINE_WITHOUT_CR = re.compile(r"\n[-+ ].*(?<!\r)\n(?!\\)")


def line(text: str, style: str = "") -> Text:
    """One line, cut if it is long. Use `prose` or `code` for what must be seen whole, such as a command."""
    if len(text) > MAX_LINE:
        text = f"{text[:MAX_LINE]}… and {count(len(text) - MAX_LINE, 'more character')}"
    return Text(printable(text, lines=False), style, no_wrap=True, overflow="ellipsis")


def prose(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def code(source: str, language: str, palette: Palette, marks: Iterable[tuple[int, int]] = ()) -> Text:
    """Highlights `source`. `marks` are ranges of it as given, before escaping."""
    marks = tuple(marks)
    if language == "diff" and not marks:
        source = without_crlf(source)
    text = prose(source)
    if language == "diff":
        _colour_diff(text, palette)
    elif language not in ("", "text") and len(text) <= MAX_HIGHLIGHTED:
        _colour_tokens(text, language, palette)
    shown = {0: 0}
    for before, edge in pairwise(sorted({0, *chain(*marks)})):
        shown[edge] = shown[before] + len(printable(source[before:edge]))
    for start, end in marks:
        text.stylize(f"bold underline on {palette.mark}", shown[start], shown[end])
    return text


def without_crlf(diff: str) -> str:
    """Hides each `\\r` of a file whose lines all end in CRLF. Where endings differ, that may be the change."""
    files = _FILE_START.split(diff)
    return "".join(
        each if _LINE_WITHOUT_CR.search(each.partition("@@ -")[2]) else each.replace("\r\n", "\n") for each in files
    )


def _colour_diff(text: Text, palette: Palette) -> None:
    text.highlight_regex(r"(?m)^\+.*", palette.success)
    text.highlight_regex(r"(?m)^-.*", palette.error)
    text.highlight_regex(r"(?m)^(@@|diff |index |--- .*\n\+\+\+ ).*", palette.muted)


def _colour_tokens(text: Text, language: str, palette: Palette) -> None:
    from pygments.lexers import find_lexer_class_by_name  # type: ignore[import-untyped,unused-ignore]

    try:
        lexer = find_lexer_class_by_name(language)()
    except ValueError:
        return
    colours = {
        "Token.Comment": palette.muted,
        "Token.Keyword": palette.accent,
        "Token.Operator.Word": palette.accent,
        "Token.Literal.String": palette.success,
        "Token.Literal.Number": palette.warning,
        **{f"Token.Name.{name}": palette.primary for name in ("Builtin", "Class", "Function", "Tag", "Variable")},
    }
    for start, token, value in lexer.get_tokens_unprocessed(text.plain + "\n"):
        while token and str(token) not in colours:
            token = token.parent
        if token:
            text.stylize(colours[str(token)], start, start + len(value))


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def changed(changes: Iterable[Change], palette: Palette, max_width: int | None = None) -> Text:
    """One file by name or several by number, and lines added and removed. Past `max_width`, a name is cut."""
    changes = tuple(changes)
    paths = {change.path for change in changes}
    if len(paths) == 1:
        title = changes[0].path
    elif not paths:
        title = "no files"
    else:
        title = count(len(paths), "file")
    name, text = line(title), line("")
    if added := sum(change.lines_added for change in changes):
        text.append(f" +{added}", palette.success)
    if removed := sum(change.lines_removed for change in changes):
        text.append(f" -{removed}", palette.error)
    if max_width and len(name) + len(text) > max_width:
        name = line("…" + name.plain[-max(max_width - len(text) - 1, 1) :])
    return name + text
