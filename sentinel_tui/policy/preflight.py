"""What the preflight's model is shown, and how its answer is read. It never sees a file's contents."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sentinel_tui.repo.lazy_re import lazy

MAX_LINES = 300
MAX_REQUEST = 20_000
MAX_WORDS_IN_A_NAME = 3
MAX_DIGITS = 4

SYSTEM = """\
You are the preflight of a coding assistant. From the user's request and a list of the project's files, predict what \
the work will need. Answer with one JSON object and nothing else:
{"write": [paths that must be changed or created], "exec": [test, lint and build commands that will be run]}
Name single files where the request makes them plain, and otherwise the smallest folders that will do. Use "." only \
if the work spans the project. Leave "write" empty for a question. Copy paths exactly from the list, where words such \
as n12 stand for names that are withheld."""


def _word_list(name: str) -> frozenset[str]:
    return frozenset(Path(__file__).with_name(name).read_text("utf-8").partition("\n\n")[2].split())


_VOCABULARY = _word_list("vocabulary.md")
_USUAL_NAMES = _word_list("usual_names.md")
_WORD = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PLAIN_NAME = lazy(r"[A-Za-z0-9._-]{1,60}")


class Proposal(msgspec.Struct):
    """The writes and commands that the preflight's model expects the work to need."""

    write: list[str] = []
    exec: list[str] = []


class TreeListing:
    """The tree's names with every word withheld that is neither the user's own nor a common part of a layout.

    Anyone who can add a file chooses its name, so a name that reached the model as it is could instruct it.
    """

    def __init__(self, names: Sequence[str], request: str) -> None:
        self._request = request[:MAX_REQUEST]
        self._own_words = {_stem(word) for word in _WORD.findall(self._request)}
        self._masks: dict[str, str] = {}
        folders = {name[: slash.start()] + "/" for name in names for slash in re.finditer("/", name)}
        self._lines = sorted(sorted((*folders, *names), key=self._rank)[:MAX_LINES])

    def question(self) -> str:
        files = "\n".join("/".join(map(self._masked, line.split("/"))) for line in self._lines)
        return f"<files>\n{files}\n</files>\n\n<request>\n{self._request}\n</request>"

    def read(self, answer: str) -> Proposal:
        """Raises ValueError where the answer holds no proposal."""
        found, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
        try:
            proposal = msgspec.convert(found, Proposal)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from error
        names = {mask: name for name, mask in self._masks.items()}
        paths = ["/".join(names.get(part, part) for part in path.split("/")) for path in proposal.write]
        plain = {mask: name for mask, name in names.items() if _PLAIN_NAME.fullmatch(name)}
        commands = [_PLAIN_NAME.sub(lambda word: plain.get(word[0], word[0]), each) for each in proposal.exec]
        return Proposal(paths, commands)

    def _rank(self, path: str) -> tuple[int, ...]:
        matches = sum(_stem(word) in self._own_words for word in _WORD.findall(path.rpartition(".")[0] or path))
        depth = path.rstrip("/").count("/")
        return depth > 0, -min(matches, 2), not path.endswith("/"), depth

    def _masked(self, name: str) -> str:
        words = _WORD.findall(name)
        if not name or self._may_show(name):
            return name
        if name not in self._masks:
            # What is harmless of it still helps: `test_n7.py` is a test.
            hint = next((f"{word.lower()}_" for word in words[:-1] if self._is_hint(word)), "")
            ending = name.rpartition(".")[2]
            if ending in _VOCABULARY:
                suffix = f".{ending}"
            else:
                suffix = ""
            self._masks[name] = f"{hint}n{len(self._masks)}" + suffix
        return self._masks[name]

    def _may_show(self, name: str) -> bool:
        if not _PLAIN_NAME.fullmatch(name):
            return False
        base, *endings = name.lower().split(".")
        if name.lower() in _USUAL_NAMES:
            return True
        if base in _USUAL_NAMES and len(endings) < MAX_WORDS_IN_A_NAME and _VOCABULARY.issuperset(endings):
            return True
        words = _WORD.findall(name)
        return len(words) <= MAX_WORDS_IN_A_NAME and all(map(self._is_known, words))

    def _is_known(self, word: str) -> bool:
        is_serial = word.isdigit() and len(word) <= MAX_DIGITS
        return is_serial or word.lower() in _VOCABULARY or _stem(word) in self._own_words

    def _is_hint(self, word: str) -> bool:
        return word.lower() in ("test", "spec") or (len(word) > 3 and _stem(word) in self._own_words)


def _stem(word: str) -> str:
    return re.sub(r"(ing|e?d|e?s|e)$", "", word.lower()) or word.lower()
