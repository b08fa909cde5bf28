"""The small languages that readers and database clients take as arguments."""

import re

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Grade

MAX_SCRIPT = 20_000

_BRACKET = r"\[\^?+\]?+(?>(?:\[:\w+:\]|[^\]\n\[]|\[(?![:.=]))*)\]"
_BRACKET_WITHOUT_SLASH = _BRACKET.replace("[^", "[^/")
_ADDRESS = rf"(?:[\d\0]+(?:~\d+)?|\$|[+~]\d+|/(?>(?:[^/\\\n\[]|\\[^\n]|{_BRACKET_WITHOUT_SLASH})*)/[IM]*)"
_SED_START = lazy(rf"[\s;]*(?:{_ADDRESS}(?:\s*,\s*{_ADDRESS})?)?[ \t!]*")
_SED_PLAIN = lazy(
    r"[{}]|[pPdDnNgGhHxz=]|[qQl] *\d*|[:btT] *+\w*+(?=[;\n}]|$)|#[^\n]*|[aic](?!\s*\\\\)(?:[^\\\n]|\\.)*", re.DOTALL
)
_SED_FLAGS = lazy(r"[gpiImM\d]*[ \t]*(?=[;\n}]|$)")

_AWK_ACTS = lazy(r"system\s*+\(|getline|ENVIRON|ARGV|ARGC|SYMTAB|@\s*+(?:include|load|namespace|[\w:]++\s*+\()|\\\n")
_AWK_STRING = lazy(r'"(?>(?:[^"\\\n]|\\.)*)"?')
_JQ_ACTS = lazy(r"(?<![.\w])(env|import|include|modulemeta|get_search_list)\b|\$\s*+(ENV|#)")
_GRAPHQL_STRING = lazy(r'"(?>(?:[^"\\\n]|\\.)*)"')

_SQL_DESTROYS = lazy(r"\b(drop|truncate|delete|flushall|flushdb)\b|^[ \t]*\.restore", re.IGNORECASE | re.MULTILINE)
_SQL_CLAUSES = lazy(r"\b(?:update|where)\b", re.IGNORECASE)
_SQL_STRING = lazy(r"'[^'\\]*'")
_SQL_QUERY = lazy(r"\s*(select|with|show|describe|desc|explain|values|table)\b", re.IGNORECASE)
_SQL_LISTING = lazy(
    r"\s*(\.(tables|schema|indexes|indices|databases|headers|mode)|\\(d\w*|l|x|conninfo)\+?)( +[\w.*%]+)?\s*"
    r"|\s*pragma +(table_x?info|table_list|index_list|index_info|foreign_key_list|integrity_check)(\([\w']+\))?\s*",
    re.IGNORECASE,
)
_SQL_ACTS = lazy(
    r"""\b(insert|update|merge|into|create|alter|copy|call|lock|set|execute|refresh|fsdir|zipfile)\b|[\\$`#']|/\*|--|"\s*\(|\n[^\S\n]*\.""",
    re.IGNORECASE,
)
_SQL_PURE = frozenset(
    "abs all and any array_agg as avg by cast coalesce concat count date date_trunc datetime distinct exists"
    " extract filter from group_concat ifnull in join json_extract left length lower max min not now nullif on"
    " or over right round row_number select strftime string_agg substr substring sum to_char trim typeof upper"
    " using values version when where".split()
)


def sed_only_edits_its_stream(script: str) -> bool:
    """False if it may read, write or run anything else, or is not understood."""
    # BSD sed reads a label to the end of its line, so a backslash there continues nothing.
    if "\\\n" in script and re.search(r"(?:^|[\s;{}/!$\d])[:btT] ?\w*[;}]", script[:MAX_SCRIPT]):
        return False
    at = 0
    while len(script) <= MAX_SCRIPT and (start := _SED_START.match(script, at)):
        at = start.end()
        if at == len(script):
            return True
        if plain := _SED_PLAIN.match(script, at):
            at = plain.end()
        elif script[at] not in "sy" or not (at := _past_substitution(script, at + 1)):
            break
    return False


def _past_substitution(script: str, at: int) -> int:
    mark = script[at : at + 1]
    if not mark or mark not in "/|#,@!:;%~_+=":
        return 0
    # Seds differ on a delimiter between brackets, so a script must read the same either way.
    pattern = rf"{re.escape(mark)}((?:[^\\\n{mark}]|\\.)*){re.escape(mark)}(?:[^\\\n{mark}]|\\.)*{re.escape(mark)}"
    found = re.compile(pattern, re.DOTALL).match(script, at)
    if found is None or not re.fullmatch(rf"(?:[^\\\[]|\\.|{_BRACKET})*", found[1], re.DOTALL):
        return 0
    flags = _SED_FLAGS.match(script, found.end())
    if not flags:
        return 0
    return flags.end()


def awk_only_prints(program: str) -> bool:
    """A `>` or `|` after a print may redirect it."""
    if len(program) > MAX_SCRIPT or _AWK_ACTS.search(program):
        return False
    _, *after = program.split("print", 1)
    if not after or not re.search(r"[>|]", after[0]):
        return True
    # A quote or a brace inside a pattern or a comment would mislead the closer look below.
    if "#" in program or any(re.search(r'["{};]', pattern) for pattern in re.findall(r"(?=/([^/\n]*)/)", program)):
        return False
    statements = re.findall(r"print[^;}]*", _AWK_STRING.sub('""', program))
    # A bracket inside a pattern would mislead the count. A slash after a field or a number only divides.
    undivided = re.sub(r"(?<![\w/\\])(\$\w++|\d++|N[RF]) *+/", "0", _AWK_STRING.sub('""', program))
    if "/" not in undivided or not any(re.search(r"[()]", "".join(each.split("/")[1:-1])) for each in statements):
        statements = [_outside_brackets(statement) for statement in statements]
    return not any(re.search(r"[>|]", statement.replace("||", "")) for statement in statements)


def _outside_brackets(statement: str) -> str:
    """Inside round brackets, `>` compares."""
    kept, depth = [], 0
    for character in statement:
        if character == "(":
            depth += 1
        elif character == ")":
            depth = max(depth - 1, 0)
        elif depth == 0:
            kept.append(character)
    if depth:
        return statement
    return "".join(kept)


def jq_only_filters(program: str) -> bool:
    return _JQ_ACTS.search(program) is None


def graphql_mutations(document: str) -> list[str]:
    """The fields that a lone mutation calls. Empty for other text, or where a fragment or comment could hide one."""
    code = ""
    if len(document) <= MAX_SCRIPT and '"""' not in document:
        code = _GRAPHQL_STRING.sub("0", document)
    start = re.match(r"\s*mutation\b[\w\s]*+(\([^(){}]*\))?\s*\{", code)
    if start is None or re.search(r'["#@]|\.\.\.', code):
        return []
    names, depth = [], 1
    for name, alias, mark in re.findall(r"(\w++)(\s*+:)?|([{}()])", code[start.end() :]):
        if not depth:
            return []
        depth += (mark in ("{", "(")) - (mark in ("}", ")"))
        if name and not alias and depth == 1:
            names.append(name)
    return names


def sql_grade(text: str) -> Grade:
    """'look' for plain queries, 'destroy' where data is dropped, and 'opaque' for the rest."""
    if re.search(r"""[\\$`#\[]|--|/\*|"[^"]*'""", text):
        code = text
    else:
        code = _SQL_STRING.sub("0", text)
    last_clauses = (clause for each in code.split(";") for clause in _SQL_CLAUSES.findall(each)[-1:])
    if _SQL_DESTROYS.search(code) or "update" in map(str.lower, last_clauses):
        return "destroy"
    for statement in filter(str.strip, code.split(";")):
        if all(_SQL_LISTING.fullmatch(line) for line in statement.strip().splitlines()):
            continue
        calls = {name.lower() for name in re.findall(r"(?<![\w.\]])([\w.\]]++)\s*+\(", statement[:MAX_SCRIPT])}
        if len(statement) > MAX_SCRIPT or not _SQL_QUERY.match(statement):
            return "opaque"
        if _SQL_ACTS.search(statement) or calls - _SQL_PURE:
            return "opaque"
    return "look"
