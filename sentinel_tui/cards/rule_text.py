"""Makes the description of a rule easy to read. What the ledger stores does not change."""

import re

from sentinel_tui.repo.lazy_re import lazy

_FREE_OPERANDS = lazy(r" <(path|text|rev)>(?=$| \(in |\.$|\. )")
_OPERAND_WORDS = {"path": "paths", "text": "arguments", "rev": "revisions"}
_ESCAPED_QUOTE = "'\"'\"'"
_QUOTED_WORD = lazy(rf"(?<!\S)'((?>(?:{_ESCAPED_QUOTE}|[^'])*))'")


def in_words(rule: str) -> str:
    """Spells out a shape's `<path>`, which would read as if the command needed one, and tidies its quotes."""
    if "exactly this text" not in rule:
        rule = _FREE_OPERANDS.sub(lambda found: f", with or without {_OPERAND_WORDS[found[1]]}", rule)
    return with_plain_quotes(rule)


def with_plain_quotes(text: str) -> str:
    """Puts each shell word that holds single quotes in double quotes, as a person would have typed it."""
    return _QUOTED_WORD.sub(_requoted, text)


def _requoted(word: re.Match[str]) -> str:
    if _ESCAPED_QUOTE not in word[1]:
        return word[0]
    content = word[1].replace(_ESCAPED_QUOTE, "'")
    return '"' + re.sub(r'(["$`\\])', r"\\\1", content) + '"'
