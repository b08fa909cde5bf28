"""The migration frameworks' own operations. What only runs on the way down is passed over."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from sentinel_tui.policy.radius.documents import NotParsed, items, load, table
from sentinel_tui.policy.radius.effects import MigrationEffects

_DOWN_NAME = re.compile(r"down(grade\w*)?|reverse_(sql|code)")
_TABLE_FIRST = re.compile(
    r"(create|drop|rename|batch_alter)_table|(add|drop|alter)_column|(Create|Delete|Rename)Model|\w+Field"
)
_DOWN_BLOCK = re.compile(
    r"\s*(def (self\.)?down\b|\w+\.down\s*(do\b|\{)|(module\.)?exports\.down\b|(\w+ ){0,4}[dD]own\s*[(=:])"
)
_TABLE_CALL = re.compile(
    r"\b((?:create|drop|change|alter|rename|truncate)_?(?:join_)?[tT]able(?:If(?:Not)?Exists)?|table|knex|truncate"
    r"|(?:add|remove|change|rename)_(?:columns?|index|references?|belongs_to|timestamps|foreign_key)\w*)"
    r"""[( ]\s*[:"'`]([\w.]+)"""
)
_KNEX_NAME = re.compile(r"\b(?:up|transaction)\b(?:[\s=:(]|async\b|function\b){1,40}(\w+)")
"""The parameter that stands for Knex, whatever it is called."""
_CALL = re.compile(r"(?:\.|^[ \t]*)(\w+)(?:<[^>\n]{0,80}>)?(?=\(|[ \t]+[:\"']|[ \t]*$)", re.MULTILINE)
_BUILDER = re.compile(r"\.(\w+)(?:<[^>\n]{0,80}>)?\(\s*(?=(?:name|table): )")
_EMBEDDED = re.compile(
    r"""\b(?:execute|exec_\w+|raw|Sql|query)\b[( ]?\s*(?:<<[~-]?['"]?(?P<tag>\w+)[^\n]*|[@$]*(?P<mark>"{3}|["'`]))"""
)
_LIQUIBASE_SQL = ("sql", "createProcedure")


def _read_sql(text: str, effects: MigrationEffects) -> None:
    from sentinel_tui.policy.radius.sql import read_sql

    read_sql(text, effects)


def read_python(text: str, effects: MigrationEffects) -> None:
    """Django and Alembic."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None)
        if line:
            raise NotParsed(f"it is not valid Python at line {line}") from error
        raise NotParsed("it is not valid Python") from error
    constants = {
        target.id: node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    batches = {
        ast.unparse(node.optional_vars)
        for node in ast.walk(tree)
        if isinstance(node, ast.withitem) and node.optional_vars and isinstance(node.context_expr, ast.Call)
        if _called(node.context_expr) == "batch_alter_table"
    }
    for call in _forward_calls(tree):
        name = _called(call)
        named = {each.arg: each.value for each in call.keywords}
        given = [*call.args, *(named[key] for key in ("model_name", "table_name", "name") if key in named)]
        words = [each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)]
        if name in ("RunSQL", "execute", "exec_driver_sql"):
            for source in [*call.args, *filter(None, map(named.get, ("sql", "sqltext")))][:1]:
                if isinstance(source, ast.Name):
                    _python_sql(constants.get(source.id, source), effects)
                else:
                    _python_sql(source, effects)
        elif name == "RunPython":
            effects.doubts.append("RunPython runs code, which may change any data.")
        elif name not in ("remove", "change") and (name != "alter_column" or "type_" in named):
            # In a batch the table is left out, and a field's own class names none.
            is_batched = isinstance(call.func, ast.Attribute) and (
                (owner := ast.unparse(call.func.value)) in batches or owner.startswith("batch")
            )
            is_field = name.endswith("Field") and not name.startswith(("Add", "Remove", "Alter", "Rename"))
            if _TABLE_FIRST.fullmatch(name) and not (is_batched or is_field):
                effects.tables += words[:1]
            effects.operation(name, ".".join(words[:2]))


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _forward_calls(tree: ast.Module) -> Iterator[ast.Call]:
    runs = [each for each in ast.walk(tree) if isinstance(each, ast.Call) and _called(each) == "RunPython"]
    ways = [[*run.args, *(each.value for each in sorted(run.keywords, key=lambda k: k.arg != "code"))] for run in runs]
    forward, backward = ({getattr(way[at], "id", "") for way in ways if len(way) > at} for at in (0, 1))
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            name = node.name
        else:
            name = getattr(node, "arg", None) or ""
        if not (name and (_DOWN_NAME.fullmatch(name) or name in backward - forward)):
            if isinstance(node, ast.Call):
                yield node
            pending += reversed(list(ast.iter_child_nodes(node)))


def _python_sql(source: ast.expr, effects: MigrationEffects) -> None:
    if isinstance(source, ast.Call) and _called(source) in ("text", "dedent") and source.args:
        _python_sql(source.args[0], effects)
    elif isinstance(source, ast.List | ast.Tuple):
        for each in source.elts:
            if isinstance(each, ast.Tuple) and each.elts:
                _python_sql(each.elts[0], effects)
            else:
                _python_sql(each, effects)
    elif isinstance(source, ast.Constant) and isinstance(source.value, str):
        _read_sql(source.value, effects)
    elif getattr(source, "attr", "") != "noop":
        effects.doubts.append("Some of its SQL is only known at run time.")
        if isinstance(source, ast.JoinedStr):
            _read_sql(
                "".join(str(each.value) if isinstance(each, ast.Constant) else "_" for each in source.values), effects
            )


def read_code(text: str, effects: MigrationEffects) -> None:
    """Rails, Knex and EF Core, by the names of the calls."""
    text = "\n".join(_forward_lines(text))
    effects.tables += [found[2] for found in _TABLE_CALL.finditer(text)]
    handles = set(_KNEX_NAME.findall(text))
    effects.tables += [name for handle, name in re.findall(r"""\b(\w+)\(\s*["'`]([\w.]+)""", text) if handle in handles]
    for found in _BUILDER.finditer(text):
        arguments = text[found.end() : found.end() + 500].partition(";")[0]
        key = "table"
        if found[1].endswith("Table"):
            key = "name"
        effects.tables += re.findall(rf'\b{key}: "([^"]+)"', arguments)[:1]
    for found in _CALL.finditer(text):
        arguments = re.split(r"[;)]|(?<![(,])\n", text[found.end() : found.end() + 300], maxsplit=1)[0]
        effects.operation(found[1], ", ".join(re.findall(r"""(?:(?<!\w):|["'`])([\w.]+)""", arguments)[:2]))
    _read_embedded(text, effects)
    if not effects.tables and not effects.alarms:
        effects.doubts.append("It holds no operation that Sentinel knows.")


def _read_embedded(text: str, effects: MigrationEffects) -> None:
    end = 0
    while found := _EMBEDDED.search(text, end):
        if found["tag"]:
            closer = rf"(?m)^[ \t]*{found['tag']}$"
        else:
            closer = rf"(?<!\\){found['mark']}"
        closed = re.compile(closer).search(text, found.end())
        if closed:
            end = closed.end()
        else:
            end = len(text)
        if closed:
            stop = closed.start()
        else:
            stop = end
        _read_sql(text[found.end() : stop].replace('\\"', '"'), effects)


def _forward_lines(text: str) -> Iterator[str]:
    """A down block ends where its indentation does."""
    down = None
    for line in text.split("\n"):
        code = line.lstrip()
        indent = len(line) - len(code)
        if not code or code.startswith(("#", "//")) or (down is not None and (indent > down or code == "{")):
            continue
        down = None
        if _DOWN_BLOCK.match(code) and not re.search(r"\b[uU]p\b", code):
            down = indent
        if down is None:
            yield line


def read_changelog(text: str, effects: MigrationEffects) -> None:
    """Liquibase, in XML, YAML or JSON."""
    if text.lstrip().startswith("<"):
        if "<!ENTITY" in text:
            raise NotParsed("it declares XML entities")
        try:
            document = _from_xml(ElementTree.fromstring(text))
        except ElementTree.ParseError as error:
            raise NotParsed(f"it is not valid XML at line {error.position[0]}") from error
    else:
        document = load(text)
    _read_changes(document, effects)


def _from_xml(element: ElementTree.Element) -> dict[str, Any]:
    name = element.tag.rpartition("}")[2]
    if name in _LIQUIBASE_SQL:
        own = {"sql": "".join(element.itertext())}
    else:
        own = {}
    return {name: {**element.attrib, **own, "changes": [_from_xml(each) for each in element]}}


def _read_changes(node: Any, effects: MigrationEffects) -> None:
    for name, value in (pair for each in items(node) for pair in table(each).items() if pair[0] != "rollback"):
        change = table(value)
        if name == "sql" and isinstance(value, str):
            _read_sql(value, effects)
        elif name in ("sqlFile", "include", "includeAll", "customChange", "executeCommand"):
            effects.doubts.append(f"What its {name} brings in was not read.")
        elif "tableName" in change:
            effects.tables.append(str(change["tableName"]))
            effects.operation(name, ".".join(str(change[key]) for key in ("tableName", "columnName") if key in change))
        _read_changes(value, effects)
