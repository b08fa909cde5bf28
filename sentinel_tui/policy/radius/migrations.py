"""The blast radius of a change to a migration."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from sentinel_tui.policy.radius.documents import NotParsed
from sentinel_tui.policy.radius.effects import MigrationEffects, Radius, listed
from sentinel_tui.policy.radius.frameworks import read_changelog, read_code, read_python

MAX_ALARMS = 10
_STANDINGS: dict[str, str] = {
    "pushed": "that is already pushed: other databases may have run it",
    "committed": "that is committed, but not pushed",
    "uncommitted": "that is not committed yet",
    "unknown": "that exists. git could not say whether it is committed",
}
_DOWN_FILE = re.compile(r"(?i)(^|[._])down\.sql$|^U\d[^/]*__")
_REVISION = re.compile(r"""(?m)^revision\b[^=\n]*= *["']([^"']+)""")
_PARENTS = re.compile(r"(?m)^down_revision\b[^=\n]*= *(\([^)]{0,500}\)|.*)")


def migration_radius(path: str, before: str | None, after: str | None, standing: str, later: Sequence[str]) -> Radius:
    """None is no file. `later` are the migrations that follow it."""
    if before is None and standing in ("uncommitted", "unknown"):
        findings = ["A new migration."]
    else:
        if after is None:
            verb = "Deletes"
        else:
            verb = "Changes"
        findings = [f"{verb} a migration {_STANDINGS[standing]}."]
    old, new = effects_of(path, before or ""), effects_of(path, after or "")
    alarm_lines = []
    if _DOWN_FILE.search(PurePosixPath(path).name):
        findings.append("A down migration: it only runs to roll back.")
    else:
        if before != after:
            known = set(old.alarms)
        else:
            known = set()
        alarms = sorted(dict.fromkeys(new.alarms), key=known.__contains__)
        for alarm in alarms[:MAX_ALARMS]:
            if alarm in known:
                alarm_lines.append(f"{alarm} (as before)")
            else:
                alarm_lines.append(alarm)
        findings += alarm_lines
        if len(alarms) > MAX_ALARMS:
            findings.append(f"And {len(alarms) - MAX_ALARMS:,} more that drop or rewrite data.")
    tables = list(filter(None, (*new.tables, *old.tables)))
    if tables:
        findings.append(f"Tables: {listed(tables)}")
    findings += list(dict.fromkeys(new.doubts))[:3]
    if later:
        findings.append(f"Followed by: {listed(list(later), 5)}")
    return Radius(findings, alarm_lines)


def effects_of(path: str, text: str) -> MigrationEffects:
    effects, suffix = MigrationEffects(), PurePosixPath(path).suffix.lower()
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        if not text.strip():
            pass
        elif suffix == ".sql":
            from sentinel_tui.policy.radius.sql import read_sql

            read_sql(text, effects)
        elif suffix == ".py":
            read_python(text, effects)
        elif suffix in (".xml", ".yml", ".yaml", ".json"):
            read_changelog(text, effects)
        else:
            read_code(text, effects)
    except (NotParsed, RecursionError) as error:
        if isinstance(error, NotParsed):
            why = str(error)
        else:
            why = "it nests too deeply"
        effects.doubts.append(f"Not parsed, so its effects are not known: {why}.")
    return effects


def has_revision(text: str) -> bool:
    """Alembic orders migrations by what they say, and the others by name."""
    return _REVISION.search(text) is not None


def later_by_revision(text: str, neighbours: dict[str, str]) -> list[str]:
    children: dict[str, list[str]] = {}
    for name, other in sorted(neighbours.items()):
        for parent in re.findall(r"""["']([^"']+)["']""", "".join(_PARENTS.findall(other))):
            children.setdefault(parent, []).append(name)
    later: list[str] = []
    pending = [text]
    while pending:
        for revision in _REVISION.findall(pending.pop(0)):
            names = children.pop(revision, [])
            later += names
            pending += [neighbours[name] for name in names]
    return list(dict.fromkeys(later))


def later_by_name(name: str, neighbours: Sequence[str]) -> list[str]:
    own = _version(name)
    others = (each for each in neighbours if not _DOWN_FILE.search(each) and not each.endswith(".Designer.cs"))
    return sorted((each for each in others if own and _version(each) > own), key=lambda each: (_version(each), each))


def _version(name: str) -> list[int]:
    found = re.match(r"[VvUu]?(\d+(?:[._-]\d+(?=[._-]))*)", name)
    if not found:
        return []
    return [int(each) for each in re.findall(r"\d+", found[1])]
