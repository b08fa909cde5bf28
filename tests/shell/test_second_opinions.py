"""Two other parsers must never find a program that Sentinel missed, unless it called the command opaque."""

import json
import re

import bashlex
import pytest
import tree_sitter
import tree_sitter_bash

from sentinel_tui.repo.paths import Locations
from tests.shell.samples import CASES, CORPUS
from tests.shell.spy import read_calls

PLACES = Locations("/repo", "/repo", "/home/user", ("/tmp",))
TREE_SITTER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def by_bashlex(command):
    # bashlex finds commands between backticks inside single quotes, where bash runs none.
    quoted = [node.byte_range for node in _nodes(command) if node.type in ("raw_string", "ansi_c_string")]
    names = []

    class Visitor(bashlex.ast.nodevisitor):
        def visitcommand(self, node, parts):
            for start, end in [part.pos for part in parts if part.kind == "word"][:1]:
                at = len(command[:start].encode())
                if not any(first < at < last for first, last in quoted):
                    names.append(command[start:end])

    try:
        for tree in bashlex.parse(command):
            Visitor().visit(tree)
    except Exception:
        return []
    return names


def by_tree_sitter(command):
    # tree-sitter ends a word where its line is continued.
    names = [node for node in _nodes(command) if node.type == "command_name"]
    return [node.text.decode() for node in names if not command.encode().startswith(b"\\\n", node.end_byte)]


def _nodes(command):
    root = TREE_SITTER.parse(command.encode()).root_node
    pending = [] if root.has_error else [root]
    while pending:
        yield (node := pending.pop())
        pending += node.children


def disagreements(commands, other_parser):
    found, compared = [], 0
    for command in commands:
        names = {name for name in other_parser(command) if re.fullmatch(r"[\w./+-]+", name)}
        if names and (reading := read_calls(command, PLACES)):
            compared += 1
            # `time` before a compound is a keyword, not a program.
            if missed := names - {words[0] for words, _ in reading[0]} - {"time"}:
                found.append((missed, command))
    assert compared > len(commands) * 0.8
    return found


@pytest.mark.parametrize("other_parser", [by_bashlex, by_tree_sitter])
def test_on_the_cases(other_parser):
    assert disagreements([case["command"] for case in CASES], other_parser) == []


@pytest.mark.skipif(not CORPUS.exists(), reason="the corpus of real commands is not here")
@pytest.mark.parametrize("other_parser", [by_bashlex, by_tree_sitter])
def test_on_real_commands(other_parser):
    commands = dict.fromkeys(json.loads(line)["command"] for line in CORPUS.read_text().splitlines())
    assert disagreements(commands, other_parser) == []
