"""Changes to what decides whether the work passes: a loop's check, and the settings of tests and linters."""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping

from sentinel_tui.clipping import name_some
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.review.care_types import MAX_NAMED, Concern, Versions
from sentinel_tui.workspace.workspace import Workspace

_SETTINGS_FILE = lazy(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.?mypy\.ini|\.?ruff\.toml|\.flake8"
    r"|\.?pylintrc|pyrightconfig\.json|tsconfig.*\.json|(jest|vitest|playwright|cypress|eslint|karma)\.conf(ig)?\.\w+"
    r"|\.(mocharc|eslintrc|nycrc|c8rc)(\.\w+)?|\.eslintignore|biome\.jsonc?|\.golangci\.\w+|\.?clippy\.toml"
    r"|nextest\.toml|\.rspec|\.rubocop\.yml|phpunit\.xml(\.dist)?|phpstan\.neon(\.dist)?|\.?codecov\.ya?ml",
    re.IGNORECASE,
)
_BUILD_FILE = lazy(r"pom\.xml|build\.gradle(\.kts)?|CMakeLists\.txt|Rakefile|vite\.config\.\w+|Taskfile\.ya?ml")
_ABOUT_CHECKS = lazy(
    r"(?<![a-z])(pre|post|py|type|es|unit|doc|c)?(tests?|checks?|lint|verify|ci|coverage|e2e|spec)(?![a-z])"
    r"|mypy|ruff|flake8|pyright|pylint|tox|jest|mocha|vitest|surefire|\blints\b|clippy|eslint|^tool\.(poe|taskipy)",
    re.IGNORECASE,
)
_INSTALL_SCRIPT = lazy(r"scripts\.((pre|post)?install|prepare)")
_TARGET = lazy(r"(?m)^@?([\w./-]++)[^:=\n]*+:(?!=).*(?:\n[ \t].*|\n(?=\n))*")
_VARIABLE = lazy(r"(?m)^(?:export )?(\w++) *+[:?+]?=.*")
_INI_SECTION = lazy(r"(?m)^\[(.+)\].*(?:\n(?!\[).*)*")

Parts = Mapping[str, object]
"""A file's sections, scripts or targets, by name."""


def check_files(workspace: Workspace, until: str | None) -> set[str]:
    """What a loop's check names, and what defines the scripts that it runs."""
    if not until:
        return set()
    from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
    from sentinel_tui.policy.own_check import paths_of_check
    from sentinel_tui.workspace.policy_loader import monitor_for

    monitor = monitor_for(workspace)
    reading = monitor.read(ToolCall("", MAIN, "check", until, (Exec(until),)))
    return set(monitor.requests.paths(paths_of_check(reading)))


def may_define_checks(path: str) -> bool:
    """By its name alone."""
    name = path.rpartition("/")[2]
    return bool(_SETTINGS_FILE.fullmatch(name) or _BUILD_FILE.fullmatch(name)) or name.lower() in _READERS


def check_concerns(versions: Versions, named_by_check: Collection[str]) -> Iterator[Concern]:
    file = versions.file
    reason = _what_changed(versions)
    if file.path in named_by_check or file.old_path in named_by_check:
        yield Concern("check", ". ".join(filter(None, ["The loop's check runs or reads this file", reason])))
    elif reason:
        yield Concern("check", reason)


def _what_changed(versions: Versions) -> str:
    name = versions.name
    if _SETTINGS_FILE.fullmatch(name) or _SETTINGS_FILE.fullmatch(versions.file.old_path.rpartition("/")[2]):
        return "Changes how tests or linters run"
    if _BUILD_FILE.fullmatch(name):
        if any(_ABOUT_CHECKS.search(line) for _, line in versions.new_lines() + versions.lost_lines()):
            return "Changes lines about tests or linters"
        return ""
    read = _READERS.get(name.lower())
    if not read:
        return ""
    before, after = _parts(read, versions.before), _parts(read, versions.after)
    if after is None:
        return "It does not parse, so its settings cannot be compared"
    before = before or {}
    changed = [part for part in sorted({*before, *after}) if before.get(part) != after.get(part)]
    changed = [part for part in changed if _ABOUT_CHECKS.search(part) or _INSTALL_SCRIPT.fullmatch(part)]
    if not changed:
        return ""
    return f"Changes {name_some(changed, MAX_NAMED)}"


def _parts(read: Callable[[str], Parts], text: str) -> Parts | None:
    if not text.strip():
        return {}
    try:
        return read(text)
    except (ValueError, AttributeError, TypeError, RecursionError):
        return None


def _json_parts(text: str) -> Parts:
    manifest = json.loads(text)
    scripts = manifest.pop("scripts", None) or {}
    return dict(manifest) | {f"scripts.{name}": command for name, command in scripts.items()}


def _toml_parts(text: str) -> Parts:
    document = tomllib.loads(text)
    for table in ("tool", "workspace", "profile"):
        document |= {f"{table}.{name}": value for name, value in document.pop(table, {}).items()}
    return document


def _ini_parts(text: str) -> Parts:
    return {f"[{found[1]}]": found[0].split() for found in _INI_SECTION.finditer(text)}


def _targets(text: str) -> Parts:
    targets: dict[str, list[str]] = {}
    for found in _TARGET.finditer(text):
        targets.setdefault(f"the target {found[1]}", []).extend(found[0].split())
    for found in _VARIABLE.finditer(text):
        targets.setdefault(f"the variable {found[1]}", []).extend(found[0].split())
    return targets


_READERS: dict[str, Callable[[str], Parts]] = {
    "package.json": _json_parts,
    "composer.json": _json_parts,
    "pyproject.toml": _toml_parts,
    "cargo.toml": _toml_parts,
    "setup.cfg": _ini_parts,
    "makefile": _targets,
    "gnumakefile": _targets,
    "justfile": _targets,
}
