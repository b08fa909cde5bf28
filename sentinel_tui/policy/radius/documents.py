"""YAML and JSON as plain lists, tables and strings, with a bound on what aliases may expand to."""

from typing import Any

import yaml

MAX_NODES = 50_000
MAX_CHARACTERS = 2_000_000
MAX_DEPTH = 60


class NotParsed(Exception):
    """Its message says why."""


def load(text: str) -> dict[str, Any]:
    """The tables of all its documents, as one. No tag is obeyed, and `on` stays a word."""
    nodes = characters = 0

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal nodes, characters
        nodes += 1
        characters += len(node.value)
        if nodes > MAX_NODES or characters > MAX_CHARACTERS or depth > MAX_DEPTH:
            raise NotParsed("it expands too far")
        if isinstance(node, yaml.SequenceNode):
            return [plain(each, depth + 1) for each in node.value]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        own = {str(plain(key, depth + 1)): plain(value, depth + 1) for key, value in node.value}
        return {key: value for each in [*items(own.pop("<<", []))[::-1], own] for key, value in table(each).items()}

    try:
        depth = 0
        # The scanner slows with each open bracket, so depth is refused before a tree is built.
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise NotParsed("it nests too deeply")
        documents = [plain(each, 0) for each in yaml.compose_all(text, yaml.BaseLoader)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark:
            where = f" at line {mark.line + 1}"
        else:
            where = ""
        raise NotParsed("it is not valid YAML" + where) from error
    return {key: value for each in documents for key, value in table(each).items()}


def table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return value


def items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if not value:
        return []
    return [value]


def pairs(value: Any) -> list[tuple[str, Any]]:
    """Every key and its value, at any depth."""
    found = list(table(value).items())
    if isinstance(value, list):
        children = value
    else:
        children = list(table(value).values())
    return found + [pair for child in children for pair in pairs(child)]
