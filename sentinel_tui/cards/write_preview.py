"""Works out the text that a command would leave in files, without running it.

The command is parsed, and its simple commands are imitated in order on texts held in memory, as if each succeeded.
Only a few programs are imitated (echo, cat, cp and the like); `sed -i` and `git apply` run on copies. Anything else,
or any word that the shell would expand, makes the preview partial: from then on, no file's text is taken as known.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sentinel_tui.cards.dry_run import CannotPreview, after_patch, after_sed, read_sed
from sentinel_tui.cards.gate import MAX_READ, file_text, leads_to_secret
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.files import Files, resolve
from sentinel_tui.shell.parser import Parser
from sentinel_tui.shell.syntax import Block, Chain, Node, Pipeline, Script, Simple, Text, TooLarge, Unreadable, Word
from sentinel_tui.shell.types import Span

TIMEOUT_SECONDS = 3
MAX_FILES = 500
_HARMLESS = frozenset(("mkdir", "ls", "true", "pwd", "wc", "head", "tail", "grep", "chmod"))
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


class WritePreview:
    """The files that one command would write, with their new text where that can be told."""

    def __init__(self, command: str, cwd: str, locations: Locations, writes: Sequence[str]) -> None:
        self.texts: dict[str, str | None] = {}
        """By absolute path. None is a deleted file."""
        self.followed: list[Span] = []
        self.is_partial = False
        self._cwd, self._locations, self._writes = cwd, locations, writes
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        with suppress(Unreadable, TooLarge, RecursionError):
            for node in _in_order(Parser(command).program()):
                self._follow(node)

    def knows_text(self, path: str, span: Span | None) -> bool:
        """Whether the part of the command at `span` was imitated, and gave `path` a known text."""
        return path in self.texts and any(span and start <= span[0] and span[1] <= end for start, end in self.followed)

    def _follow(self, node: Node | None) -> None:
        stdin = None
        stages: Sequence[Node | None] = [node]
        if isinstance(node, Pipeline):
            stages = node.stages
        for stage in stages:
            try:
                if not isinstance(stage, Simple) or stage.assignments or time.monotonic() > self._deadline:
                    raise CannotPreview
                stdin = self._simple(stage, stdin)
                self.followed.append(stage.span)
            except (CannotPreview, Unreadable):
                self.is_partial, stdin = True, None

    def _simple(self, node: Simple, stdin: str | None) -> str | None:
        """Imitates one command with its redirections. Returns what it prints, or None if that is not known."""
        outputs = []
        for redirect in node.redirects:
            operator, target = redirect.descriptor + redirect.operator, _literal(redirect.target)
            if operator in ("<<", "<<-"):
                stdin = target
            elif operator == "<<<":
                stdin = target + "\n"
            elif operator == "<":
                stdin = self._read(target)
            elif operator in (">", ">|", ">>", "1>", "1>>"):
                outputs.append((target, operator.endswith(">>")))
            elif target != "/dev/null" and (operator, target) != ("2>&", "1"):
                raise CannotPreview
        # The shell empties each file before the program reads anything.
        for target, appends in outputs:
            self._write(target, "", appends=appends)
        printed = self._program([_literal(word) for word in node.words] or [":"], stdin)
        for target, _ in outputs[-1:]:
            self._write(target, printed, appends=True)
        if outputs:
            return ""
        return printed

    def _program(self, words: list[str], stdin: str | None) -> str | None:
        if words[0] == "git" and words[1:2] in (["mv"], ["rm"], ["apply"]):
            words = words[1:]
        name, *arguments = words
        flags = "".join(each[1:] for each in arguments if each.startswith("-") and each != "--")
        operands = [each for each in arguments if not each.startswith("-")]
        if name == "echo":
            return _echo(arguments)
        if name == "printf":
            return _printf(arguments)
        if name == "cat" and operands == arguments:
            if operands:
                return "".join(map(self._read, operands))
            return stdin
        if name == "tee" and flags in ("", "a"):
            for operand in operands:
                self._write(operand, stdin, appends=bool(flags))
            return stdin
        if name == "cd" and len(operands) == len(arguments) == 1:
            self._cwd = resolve(operands[0], self._cwd)
        elif name == "touch" and not flags:
            for operand in operands:
                self._write(operand, "", appends=True)
        elif name in ("cp", "mv") and set(flags) <= set("rRfvpa") and len(operands) > 1:
            for source in operands[:-1]:
                self._copy(source, operands[-1], moves=name == "mv")
        elif name == "sed":
            script, files = read_sed(arguments)
            for file in files:
                self._write(file, after_sed(script, self._read(file)))
        elif name == "apply" and re.fullmatch(r"v?(p\d)?", flags) and len(operands) < 2:
            patch = stdin
            if operands:
                patch = self._read(operands[0])
            self._patch(patch, f"-{flags.lstrip('v') or 'p1'}")
        elif name == "rm" and set(flags) <= set("rRfvq"):
            for operand in operands:
                self.texts |= dict.fromkeys(self._files(self._path(operand)).values())
        elif name not in _HARMLESS and name != ":":
            raise CannotPreview
        if name == ":":
            return ""
        return None

    def _path(self, name: str) -> str:
        if leads_to_secret(os.path.join(self._cwd, name), self._locations.root):
            raise CannotPreview
        return resolve(name, self._cwd)

    def _text(self, path: str) -> str | None:
        """The file's text so far. Cards are journalled, so it reads no secret and nothing outside the tree."""
        if self.is_partial or leads_to_secret(path, self._locations.root) or not self._locations.is_inside(path):
            raise CannotPreview
        if path in self.texts:
            text = self.texts[path]
        else:
            text = file_text(path)
        if len(text or "") > MAX_READ:
            raise CannotPreview
        return text

    def _read(self, name: str) -> str:
        if name == "/dev/null":
            return ""
        text = self._text(self._path(name))
        if text is None:
            raise CannotPreview
        return text

    def _write(self, name: str, text: str | None, *, appends: bool = False) -> None:
        if name == "/dev/null":
            return
        if text is None or time.monotonic() > self._deadline:
            raise CannotPreview
        path = self._path(name)
        is_emptied = self.texts.get(path) == ""
        if appends and not is_emptied:
            text = (self._text(path) or "") + text
        self.texts[path] = text

    def _files(self, path: str) -> dict[str, str]:
        """The file, or those in the folder, by what follows `path` in each."""
        if os.path.isdir(path):
            names = [f"/{name}" for name in Files().beneath(path)]
        else:
            names = [""]
        if len(names) > MAX_FILES:
            raise CannotPreview
        return {name: path + name for name in names}

    def _copy(self, source: str, destination: str, *, moves: bool) -> None:
        target = self._path(destination)
        if os.path.isdir(target) or (destination.endswith("/") and not os.path.isdir(self._path(source))):
            target += "/" + os.path.basename(source.rstrip("/"))
        for name, path in self._files(self._path(source)).items():
            self._write(target + name, self._read(path))
            if moves:
                self.texts[path] = None

    def _patch(self, patch: str | None, strip: str) -> None:
        root = self._locations.root
        if patch is None or self._cwd != root or len(self._writes) > MAX_FILES:
            raise CannotPreview
        files = {
            path[len(root) + 1 :]: self._text(path) for path in self._writes if within(path, root) and path != root
        }
        self.texts |= {f"{root}/{name}": text for name, text in after_patch(patch, strip, files).items()}


def _in_order(node: Node) -> Iterator[Node | None]:
    """The commands in the order in which they run. None stands for one that may or may not run."""
    if isinstance(node, Script):
        for line in node.lines:
            yield from _in_order(line)
    elif isinstance(node, Block):
        for each in node.items:
            yield from _in_order(each)
    elif isinstance(node, Chain):
        yield from _in_order(node.first)
        for operator, following in node.rest:
            if operator == "&&":
                yield from _in_order(following)
            else:
                yield None
    else:
        yield node


def _literal(word: Word) -> str:
    if isinstance(word, str):
        return word
    texts = [
        each.text for each in word if isinstance(each, Text) and (each.quoted or not re.search(r"[*?\[{~]", each.text))
    ]
    if len(texts) < len(word):
        raise CannotPreview
    return "".join(texts)


def _echo(arguments: list[str]) -> str:
    flags = ""
    while arguments and re.fullmatch("-[ne]+", arguments[0]):
        flags += arguments.pop(0)
    text = " ".join(arguments)
    # Without -e, shells differ on a backslash.
    if ("\\" in text and "e" not in flags) or text.startswith("-E"):
        raise CannotPreview
    if "n" in flags:
        return _unescaped(text)
    return _unescaped(text) + "\n"


def _printf(arguments: list[str]) -> str:
    operands = arguments
    if arguments[:1] == ["--"]:
        operands = arguments[1:]
    form, *values = operands or ["-"]
    pieces = re.split(r"(%.?)", form)
    if set(pieces[1::2]) - {"%s", "%%"} or (form.startswith("-") and arguments[:1] != ["--"]):
        raise CannotPreview
    if len(form) * len(values) > MAX_READ:
        raise CannotPreview
    printed = []
    while True:
        for piece in pieces:
            if piece == "%%":
                printed.append("%")
            elif piece != "%s":
                printed.append(_unescaped(piece))
            elif values:
                printed.append(values.pop(0))
        if not values or "%s" not in pieces:
            return "".join(printed)


def _unescaped(text: str) -> str:
    if not _ESCAPES.keys() >= set(re.findall(r"(?s)\\(.?)", text)):
        raise CannotPreview
    return re.sub(r"\\(.)", lambda found: _ESCAPES[found[1]], text)
