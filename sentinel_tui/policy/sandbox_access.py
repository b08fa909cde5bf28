"""How far the sandbox must open for a command, and so whether it still counts as containing it."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from sentinel_tui.policy.repositories import makes_new_one_in_tree, makes_repository, removed_git_folders
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.worktrees import is_contained
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.profile import Program, SandboxProfile, WorktreeUse
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import SEVERITY, Segment, Span

OUTSIDE = "outside the sandbox"
NETWORK = "with the network"
BESIDE = "in one command with another that is let past the sandbox"
PORT = "with host port "
WRITE = "writing "
READ = "reading "


class Opening(Struct):
    """What one command needs of the sandbox."""

    profile: SandboxProfile | None
    """None where the command runs uncontained."""
    openers: list[Segment]
    """The segments for whose sake the sandbox allows more than by default."""
    ungranted_ports: list[tuple[Segment, int]]
    """Ports of the host that a segment names, and that no rule gives it yet."""


def runs_code(segment: Segment) -> bool:
    return segment.grade in ("run", "opaque")


def opening_rule(what: str, segment: Segment) -> Rule:
    return Rule("opening", what, by=shape_key(segment.shape))


def open_for(
    segments: Sequence[Segment],
    catalog: ProgramCatalog,
    granted: Callable[[Segment], Sequence[Rule]],
    absolute: Callable[[str], str],
    host_ports: Callable[[], Collection[int]],
    *,
    logs_writes: bool,
    worktrees: WorktreeUse,
    goes_by_host: Callable[[Segment], bool],
    in_new_repository: Collection[Span],
    holds_connections: bool,
) -> Opening:
    """`granted` gives the ledger's openings and secrets for a shape, and `host_ports` those that the host serves.

    `in_new_repository` are the git commands that set up a repository in a new temp folder. With
    `holds_connections`, code that names a port of the host is asked about when it connects, and not before.
    """
    profile, openers, is_outside = SandboxProfile(worktrees=worktrees), [], False
    data, ungranted = catalog.sandbox, []
    root = os.path.realpath(absolute("."))
    if logs_writes:
        profile.removed_git_folders = removed_git_folders(segments, root)
    for segment in segments:
        if not segment.words:
            continue
        said = " ".join(segment.words)
        acts = _acts(segment)
        rules: Sequence[Rule] = ()
        if runs_code(segment) or segment.grade == "reach":
            rules = granted(segment)
        profile.makes_repository |= makes_repository(segment)
        leaves = segment.span not in in_new_repository and _leaves_sandbox(
            segment, rules, catalog, profile, root, logs_writes=logs_writes
        )
        reaches = (segment.reaches and not segment.ports) or any(rule.target == NETWORK for rule in rules)
        reaches |= acts and not segment.ports and bool(data.network.match(said))
        given = {int(found[1]) for rule in rules if (found := _PORT.fullmatch(rule.target))}
        # A server of the session's own is inside the sandbox already.
        ports = given
        if goes_by_host(segment):
            reaches = False
            profile.proxies_loopback |= not holds_connections and not set(segment.ports).isdisjoint(host_ports())
        elif segment.ports:
            ports = set(segment.ports).intersection(host_ports())
            if holds_connections and runs_code(segment) and not segment.reaches:
                ports &= given
        ungranted += [(segment, port) for port in sorted(ports - given)]
        revealed = _revealed(segment, rules, catalog, absolute)
        writable = {absolute(rule.target[len(WRITE) :]) for rule in rules if rule.target.startswith(WRITE)}
        is_git = (acts or bool(segment.handed_on)) and bool(data.git.match(said))
        is_outside |= leaves
        profile.network |= reaches
        profile.writes_git |= is_git
        profile.host_ports |= ports
        profile.revealed |= revealed
        profile.readable |= {absolute(rule.target[len(READ) :]) for rule in rules if rule.target.startswith(READ)}
        profile.writable |= {os.path.realpath(path) for path in writable}
        # A signing key alone, with no network to send it over, is not worth a question.
        shares_secret = bool(revealed) and not is_git
        if goes_by_host(segment):
            # Its usual credentials count only where they exist, which the network's plan finds out.
            shares_secret = any(rule.kind == "secret" for rule in rules)
        if leaves or reaches or ports or writable or shares_secret:
            openers.append(segment)
    _describe_command(profile, segments, catalog, root)
    if is_outside:
        return Opening(None, openers, [])
    return Opening(profile, openers, ungranted)


_PORT = lazy(rf"{PORT}(\d{{1,5}})")
_RUNS_GIT = lazy(r"(^|[\s;&|(`'\"])git\s")
_STASHES_UNTRACKED = lazy(r"git stash (.* )?(-u|--include-untracked)( |$)")
_CHANGES_BRANCH_SETTINGS = lazy(
    r"git (checkout|switch|branch) .*(-t|--track)( |=|$)"
    r"|git branch .*(-[umMdD]|--set-upstream-to|--unset-upstream|--move|--delete)( |$)"
)
_SWEEPS = lazy(r"git (clean|stash (.* )?(-a|--all))( |$)")


def _acts(segment: Segment) -> bool:
    return SEVERITY[segment.grade] > SEVERITY["look"]


def _leaves_sandbox(
    segment: Segment,
    rules: Sequence[Rule],
    catalog: ProgramCatalog,
    profile: SandboxProfile,
    root: str,
    *,
    logs_writes: bool,
) -> bool:
    """Whether the segment can only run uncontained, or a rule says that it does."""
    said = " ".join(segment.words)
    if catalog.sandbox.outside.match(said) and not is_contained(segment, profile.worktrees):
        return True
    if any(rule.target == OUTSIDE for rule in rules):
        return True
    # Only the tracer can let a harmless change of git's settings through.
    if not logs_writes and _CHANGES_BRANCH_SETTINGS.match(said):
        return True
    if makes_repository(segment):
        return not (logs_writes and makes_new_one_in_tree(segment, root, profile.removed_git_folders))
    return False


def _revealed(
    segment: Segment, rules: Sequence[Rule], catalog: ProgramCatalog, absolute: Callable[[str], str]
) -> set[str]:
    """The secret files and variables that its rules give it, and its program's usual credentials."""
    said = " ".join(segment.words)
    revealed = {_spelled(rule.target, absolute) for rule in rules if rule.kind == "secret"}
    # ssh itself only looks: the command that it hands on has the grade.
    if _acts(segment) or (segment.reaches and segment.handed_on):
        for programs, credential in catalog.sandbox.credentials:
            if programs.match(said):
                revealed |= {*map(absolute, credential.paths), *(f"${name}" for name in credential.variables)}
    return revealed


def _describe_command(profile: SandboxProfile, segments: Sequence[Segment], catalog: ProgramCatalog, root: str) -> None:
    """Notes in the profile what kind of command it is."""
    lines = [" ".join(each.words) for each in segments if each.words]
    profile.stashes_untracked = any(map(_STASHES_UNTRACKED.match, lines))
    profile.installs = any(map(catalog.sandbox.installs.match, lines))
    profile.programs = tuple(Program(each.shape, each.words) for each in segments if each.words)
    profile.may_run_git = any(each.grade == "opaque" and _RUNS_GIT.search(each.shape) for each in segments)
    profile.only_edits = all(map(_only_edits, segments))
    profile.only_git = all(
        _only_edits(each) or (each.words[:1] == ("git",) and each.grade != "opaque") for each in segments
    )
    profile.losable = {path for each in segments for path in _losable(each, root)}
    if profile.network:
        profile.host_ports.update(port for segment in segments for port in segment.ports)


def _only_edits(segment: Segment) -> bool:
    if segment.grade == "destroy" and segment.words[:1] in (("rm",), ("find",)):
        return any(touch.access == "delete" for touch in segment.touches)
    return segment.grade in ("look", "edit")


def _losable(segment: Segment, root: str) -> Iterator[str]:
    if _acts(segment) and _SWEEPS.match(" ".join(segment.words)):
        yield root
    for touch in segment.touches:
        is_changed = touch.access in ("write", "mkdir") or (touch.access == "name" and segment.grade == "destroy")
        # A program that is given a folder to write in, as a formatter is, was not given leave to empty it.
        if touch.access == "delete" or (is_changed and not os.path.isdir(touch.path)):
            yield touch.path


def _spelled(target: str, absolute: Callable[[str], str]) -> str:
    if target.startswith("$"):
        return target
    return absolute(target)
