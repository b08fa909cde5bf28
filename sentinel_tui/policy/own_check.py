"""What a person gives by typing a loop's check, and how it is recognised in a call of the agent's."""

from sentinel_tui.policy.calls import Exec
from sentinel_tui.policy.network_commands import NetworkFacts, manager_of
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.registries import Registry
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Segment

_ABOUT_RUNNING = ("code", "opening", "host")
_STAYS_OFFLINE = lazy(r"(?i)--offline|_offline=|no[-_](sync|index|restore)|mvn.* -o( |$)")


def paths_of_check(check: Reading) -> list[str]:
    """What the command names, and what defines the scripts that it runs. Some of these may be no files."""
    paths = list(check.reads)
    for segment in check.segments:
        if segment.definition:
            paths += segment.definition.files
        if runs_code(segment):
            paths += [f"{check.cwd}/{word}" for word in segment.words]
    return paths


def registries_of_check(check: Reading, facts: NetworkFacts) -> list[Registry]:
    """Those from which the check's own package manager fetches, as `uv run` and `cargo test` do.

    Any that the repository's files name, that takes a login or that forwards requests needs an answer of its own.
    """
    if _STAYS_OFFLINE.search(_text(check)):
        return []
    found, registries = [], facts.registries
    for segment in check.segments:
        ecosystem = manager_of(segment.words)
        if not ecosystem or ecosystem.forwards or not ecosystem.may_fetch_declared(segment.words):
            continue
        has_login = registries.logins(ecosystem) or registries.has_proxy_login(ecosystem, segment.folder)
        if not (has_login or facts.has_credentials(segment)):
            persons = registries.of_person(ecosystem)
            found += [each for each in registries.of(ecosystem, segment.folder) if each in persons]
    return found


def is_covered_by_check(reading: Reading, asked: Verdict, check: Reading) -> bool:
    """Whether all that the verdict asks about is something that the check does anyway.

    A part that destroys, or has a lasting effect, counts only within the whole check: what comes before it may be its
    condition. An ask rule still asks.
    """
    if not reading.is_lone_command or any(each.kind == "asked" for each in asked.requirements):
        return False
    parts = [_identity(segment, check) for segment in check.segments]
    is_whole = reading.cwd == check.cwd and _text(reading).strip() == _text(check).strip()
    if is_whole:
        return True
    return all(_belongs_to_part(requirement, reading, parts) for requirement in asked.requirements)


def _belongs_to_part(requirement: Requirement, reading: Reading, parts: list[object]) -> bool:
    segments = [each for each in reading.segments if each.span == requirement.span and each.grade != "look"]
    if requirement.kind not in _ABOUT_RUNNING or not segments:
        return False
    return all(_identity(each, reading) in parts and each.grade != "destroy" and not each.lasting for each in segments)


def _identity(segment: Segment, reading: Reading) -> object:
    """Where an argument is only known at run time, the text must be the same too."""
    text = ""
    if None in segment.arguments:
        text = _text(reading)[slice(*segment.span)]
    return segment.shape, segment.words, segment.arguments, segment.folder, text


def _text(reading: Reading) -> str:
    return next(effect.command for effect in reading.call.effects if isinstance(effect, Exec))
