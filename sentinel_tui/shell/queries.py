"""Recognises a database statement in an argument of a program that may or may not be a database client.

The patterns ask for a statement's grammar and not only its verb, so that "delete the old button" stays prose.
"""

import re

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.languages import MAX_SCRIPT, sql_grade
from sentinel_tui.shell.types import Grade

_OBJECT = (
    r"(?:table|database|schema|view|index|user|role|keyspace|sequence|function|procedure|trigger|type|extension|column"
    r"|partition|constraint|collection|measurement|series|stream|topic|warehouse|stage|dictionary|policy|owned|graph"
    r"|tablespace|catalog|model|shard|login|source|sink|task|pipe)\b"
)
_KIND = r"(?:(?:or replace|materialized|external|temp|temporary|unique|foreign|virtual|retention|transient)\s++){0,3}"
_NAME = r"""[\w.`"\[\]:$-]++"""
_START = r"""(?:^|[;"'=(])[ \t]*+"""
_COMMENT = lazy(r"/\*(?>(?:[^*/]|\*(?!/)|/(?!\*))*)\*/")
DROPS_DATA = lazy(
    # SQL and its relatives
    rf"\bdrop\s++{_KIND}{_OBJECT}|\btruncate\s++(?:table|database)\b"
    r"|\bcreate\s++or\s++replace\s++(?:table|database|schema)\b"
    rf"|{_START}truncate\s++(?:only\s++)?{_NAME}\s*+(?:$|[;,\"']|cascade|restart)"
    rf"|\bdelete\s++(?:{_NAME}\s++)?from\s++{_NAME}\s*+(?:$|[;)\"']"
    r"|(?:as\s++)?(?:\w++\s++)?(?:where|using|returning|limit|join|on)\b)"
    rf"|\bdelete\s++(?:{_NAME}\s++)?where\b|\balter\s++table\b[^;]{{0,500}}\b(?:drop|delete|truncate)\b|\binsert\s++overwrite\b"
    rf"|\bthen\s++delete\b(?=\s*+(?:$|;|when))"
    # Cypher and SPARQL
    r"|\bdetach\s++delete\b|\bmatch\s*+\([^;]{0,1000}\bdelete\s|\bdelete\s++data\s*+\{"
    r"|^[ \t]*+(?:drop|clear)\s++all\s*+$"
    # MongoDB and Gremlin
    r"|\.(?:drop(?:Database|Collection|Index|Indexes|User|AllUsers)?|delete(?:One|Many)|findOneAndDelete)\s*+\("
    r"|\bdb\b\S{0,200}\.(?:remove|truncate)\s*+\(|\brunCommand\s*+\(\s*+\{\W{0,9}(?:drop|delete)"
    # Redis
    rf"|\bflush_?(?:all|db)\b|{_START}(?-i:[HX]?DEL|UNLINK)\s++\S|^(?:[hx]?del|unlink)\s++\S++$|\bredis\.p?call\(.(?:del|unlink)\b",
    re.IGNORECASE | re.MULTILINE,
)
_SQL = lazy(
    rf"{_START}(?:select\s++(?:[\d*@'\"]|\w++\(|[^;]{{0,2000}}?\bfrom\s)|with\s++(?:recursive\s++)?\w++\s++as\s*+\("
    rf"|(?:insert|replace|upsert|merge)\s++(?:(?:or\s++\w++|ignore)\s++)?into\s|insert\s++{_NAME}\s*+(?:\(|values\b)"
    rf"|update\s++{_NAME}\s++(?:(?:as\s++)?\w++\s++)?set\s|(?:create|alter|rename|optimize)\s++{_KIND}{_OBJECT}"
    rf"|(?:grant|revoke)\s[^;]{{0,200}}\b(?:on|to|from)\s|(?:call|exec|execute)\s++{_NAME}\s*+\("
    r"|(?:show|describe)\s++(?:tables?|databases|schemas|columns)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_OTHER_STATEMENT = lazy(
    r"\bdb\.\w++[.(]|(?i:^\s*+(?:match|create|merge)\s*+\(|\bmutation\b[\w\s]{0,80}+[({])"
    r"|^\s*+(?:[HM]?SET\w*|[LR](?:PUSH|POP)|[SZX]ADD|[SZL]REM|INCR\w*|DECR\w*|EXPIRE|RENAME|CONFIG|COPY|LOAD|CALL|EXEC\w*"
    r"|VACUUM|KILL|SYSTEM|BEGIN|RESTORE|INSERT|UPDATE|MERGE|ALTER|CREATE)\s"
)
_MONGO_QUERY = lazy(
    r"\s*+db\.\w++(?>(?:\.(?:find|findOne|count|countDocuments|distinct|limit|sort|skip|toArray)\([^()`=;]*+\))+);?\s*+"
)
_CYPHER_QUERY = lazy(r"\s*+match\s*+\([^;]*\breturn\s[^;]*+;?\s*+", re.IGNORECASE)
_CYPHER_ACTS = lazy(r"\b(?:create|merge|set|remove|delete|call|load|foreach|insert|drop|apoc)\b|\\", re.IGNORECASE)
_SHOUTED_DROP = lazy(r"\s*+(?:DROP|DELETE|TRUNCATE)\s")
_STRING = lazy(r"'[^'\\]*+'")


def statement_grade(text: str) -> Grade | None:
    """'look' for a plain query, 'destroy' where data is dropped, 'opaque' for other statements, and None for prose."""
    is_sql = _SQL.search(text[:MAX_SCRIPT]) is not None
    if is_sql and sql_grade(text) == "look":
        return "look"
    if len(text) <= MAX_SCRIPT and _is_other_query(text):
        return "look"
    code = _COMMENT.sub(" ", text)
    if _SHOUTED_DROP.match(code) or (_SQL.match(code.lstrip()) and sql_grade(code) == "destroy"):
        return "destroy"
    # In a statement that was read to its end above, a string is data.
    is_plain_sql = _SQL.match(code.lstrip()) and not re.search(r"(?i)\bexec", code)
    if is_plain_sql:
        without_data = _STRING.sub("0", code)
    else:
        without_data = code
    if DROPS_DATA.search(without_data):
        return "destroy"
    if is_sql or _OTHER_STATEMENT.search(code[:MAX_SCRIPT]):
        return "opaque"
    return None


def _is_other_query(text: str) -> bool:
    if _MONGO_QUERY.fullmatch(text):
        return True
    return _CYPHER_QUERY.fullmatch(text) is not None and not _CYPHER_ACTS.search(text)
