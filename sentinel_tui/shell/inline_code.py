"""Finds the commands that code in another language plainly runs, and the folders that it deletes."""

import re
import shlex

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.values import GAP

INTERPRETER = lazy(
    r"(python|pypy|ipython|node|tsx|ts-node|vite-node|bun|deno|ruby|irb|rails|perl|php|lua|luajit|Rscript|julia"
    r"|elixir|groovy|swift|[gmn]?awk|osascript)[\d.]*"
)
DROPS_DATA = lazy(
    r"(?:^|;)\s*+(drop\s+(table|database|schema|view|index|collection)\b|truncate\s+[\w\"$]|delete\s+from\b)",
    re.IGNORECASE,
)
MAX_CALL = 500

_LITERAL = lazy(
    r"""(?P<comment>(?<!\S)(?:\#|//)[ \t][^\n]*)|(?:\b[fFrRbB]{1,2})?(?:"{3}(.*?)"{3}|'{3}(.*?)'{3}"""
    r"""|"((?>(?:[^"\\\n]|\\.)*))"|'((?>(?:[^'\\\n]|\\.)*))')"""
    r"""|(?P<ticks>`(?>(?:[^`\\]|\\.)*)`|(?:%x|\bqx)[({][^)}]*+[)}])""",
    re.DOTALL,
)
_IN_A_DOTTED_NAME = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:"
_MARK = lazy("\x01(\\d+)\x01")
_RUNS = lazy(
    r"\b(system|[pP]open\w*|run|call|check_call|check_output|get(status)?output|exec(Sync|File\w*|[lv]p?e?|a)?"
    r"|spawn\w*|shell_exec|passthru|proc_open|execute|Command|cmd|sh|shell script|capture[23]e?)\b\s*+[(\x01]|\$\x01"
    r"|\|\s*+(?=\x01)"
)
_QUERIES = lazy(r"\b(execute\w*|exec|query|run|raw|sql|prepare|do)\s*+[(\x01]")
_DELETES_TREE = lazy(
    r"\b(?:rmtree|remove_tree|rm_rf?(?=\b)|remove_dir|remove_entry\w*|rimraf(?:Sync|\.sync)?|removeSync|emptyDir(?:Sync)?"
    r"|deleteDir\w*|(?:rm|rmdir|remove|unlink)(?:Sync)?(?=\([^;\n]{0,200}recursive\s*[:=]\s*(?:true|TRUE|!0)))"
    r"!?(?:\s*+\(\s*+(?:Path\()?|[ \t]++(?=[\x01$]))(?:\x01(\d+)\x01(?=\s*[,);]|[ \t]*$))?",
    re.MULTILINE,
)
_DELETES_FILE = lazy(r"\b(os\.remove|unlink(Sync)?|File\.delete|rmSync)\b")
_LISTS_FILES = lazy(r"\b([ri]?glob|walk|listdir|iterdir|readdir(Sync)?|scandir)\b")
_DROPS_BY_CALL = lazy(r"\.(drop_all|drop_database|dropDatabase|flushall|flushdb)\s*+\(", re.IGNORECASE)
_INTERPOLATION = lazy(r"[$#]?\{[^{}\s]+\}|%s")


class Code:
    """Source code in any language but the shell's, searched by patterns.

    With `is_file`, only what a call itself spells out counts: a program often clears a folder that it made.
    """

    def __init__(self, text: str, *, is_file: bool) -> None:
        self._is_file = is_file
        self._literals: list[str] = []
        self._spellings: list[str] = []
        """Each literal as it is written, with its quotes."""
        self._in_backticks: list[str] = []
        self._bare = _LITERAL.sub(self._mark, text.replace("\x01", " "))

    def deletions(self) -> list[tuple[str, str]]:
        """Each call that deletes a folder: its own text, and the `rm` command that does the same."""
        deletions = []
        for call in _DELETES_TREE.finditer(self._bare):
            target = GAP
            if call[1]:
                target = self._literals[int(call[1])]
            if GAP not in target:
                deletions.append((self._source_of(call), f"rm -rf {shlex.quote(target)}"))
            elif not self._is_file:
                deletions.append((self._source_of(call), f"rm -rf {GAP}"))
        return deletions

    def _source_of(self, call: re.Match[str]) -> str:
        """The call as it is written, from the start of its dotted name to its closing bracket."""
        before = self._bare[max(call.start() - MAX_CALL, 0) : call.start()]
        start = call.start() - (len(before) - len(before.rstrip(_IN_A_DOTTED_NAME)))
        text = self._bare[start : start + MAX_CALL]
        depth = 0
        for mark in re.finditer(r"[();\n]", text):
            if mark[0] == "(":
                depth += 1
            elif mark[0] == ")" and depth > 1:
                depth -= 1
            elif mark[0] == ")" and depth == 1:
                text = text[: mark.end()]
                break
            elif depth == 0:
                text = text[: mark.start()]
                break
        return _MARK.sub(lambda mark: self._spellings[int(mark[1])], text).partition("\x01")[0]

    def commands(self) -> list[str]:
        """The shell text that it may run."""
        commands = list(self._in_backticks)
        calls = self._arguments_of(_RUNS)
        for literals in calls:
            commands += literals[:1]
            commands.append(shlex.join(literals))
        if not self._is_file and (calls or self._imports_a_runner()):
            # The command may have been put in a variable first.
            commands += [literal for literal in self._literals if " " in literal]
            commands += [shlex.join(self._literals_in(each)) for each in re.findall(r"\[[^][]*+\]", self._bare)]
        return [command for command in commands if " " in command]

    def why_destroys(self) -> str:
        """For what no shell command stands for."""
        queries = [literal for literals in self._arguments_of(_QUERIES) for literal in literals[:1]]
        if _DROPS_BY_CALL.search(self._bare) or any(map(DROPS_DATA.search, queries)):
            return "It drops or deletes data."
        if not self._is_file and _DELETES_FILE.search(self._bare) and _LISTS_FILES.search(self._bare):
            return "It lists files and deletes files."
        return ""

    def _imports_a_runner(self) -> bool:
        """The function may then go by any name."""
        is_required = any(literal.endswith("child_process") for literal in self._literals)
        return (
            is_required
            or re.search(r"\bimport\b[^\n;]*\b(system|popen|subprocess)\b|from subprocess", self._bare) is not None
        )

    def _mark(self, found: re.Match[str]) -> str:
        """Stands in for a string, so that what the string holds is not taken for a call."""
        if found["comment"]:
            return ""
        text = found[found.lastindex or 0]
        if found["ticks"]:
            if text.startswith("`"):
                text = text[1:-1]
            else:
                text = text[3:-1]
        text = _INTERPOLATION.sub(GAP, re.sub(r"""\\(["'])""", r"\1", text).replace("\\n", "\n"))
        if found["ticks"] and "\n" not in text and not self._is_file:
            self._in_backticks.append(text)
        self._literals.append(text)
        self._spellings.append(found[0])
        return f"\x01{len(self._literals) - 1}\x01"

    def _arguments_of(self, calls: re.Pattern[str]) -> list[list[str]]:
        """For each call, the strings up to its closing bracket or the end of its statement."""
        starts = (call.start() for call in calls.finditer(self._bare))
        texts = (re.split(r"[);]|(?<![(\[,])\n", self._bare[at : at + MAX_CALL])[0] for at in starts)
        return [self._literals_in(text) for text in texts]

    def _literals_in(self, text: str) -> list[str]:
        return [self._literals[int(number)] for number in _MARK.findall(text)]
