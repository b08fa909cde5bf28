"""Which ways past the sandbox a person may be offered, after it has blocked a command."""

import os
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.open_gates import gated_folder, gates_under
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import NETWORK, OUTSIDE, PORT, READ, WRITE
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.gates import MIGRATION
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Definition


class Block(Struct, frozen=True):
    """What the sandbox denied one command, and the rules that would let its shapes past."""

    denials: Sequence[Denial]
    code: tuple[Requirement, ...]
    """The command's shapes that run code. With none, there is nothing to grant an opening to."""
    narrow: tuple[Rule, ...]
    """Open only what was denied."""
    wide: tuple[Rule, ...]
    """Run the shapes outside the sandbox."""
    leaves_work_undone: bool
    """False for a search that passed over a secret, and for a loop's check, whose own result tells."""
    new_scripts: tuple[str, ...] = ()
    """The text of each script of `code` that the person has not approved as it is now."""

    @property
    def narrowest(self) -> tuple[Rule, ...]:
        return self.narrow or self.wide

    def requirements(self, openings: Sequence[Rule]) -> list[Requirement]:
        """What a yes grants. Past the sandbox a shape needs its own rule too, tied to the script that was shown."""
        return [*(Requirement("run", "", rule=rule) for rule in openings), *self.code]


def block_of(
    verdict: Verdict,
    denials: Sequence[Denial],
    locations: Locations,
    *,
    is_check: bool,
    is_known: Callable[[Definition], bool] = lambda _: False,
) -> Block:
    scripts = [each.definition for each in verdict.code if each.definition]
    narrow, wide = [], []
    forbidden = verdict.profile.forbidden if verdict.profile else set()
    is_forbidden = any(within(denial.target, path) for denial in denials for path in forbidden)
    for requirement in verdict.code:
        if requirement.rule and not is_forbidden:
            shape = shape_key(requirement.rule.target)
            narrow += [_opening(denial, shape, locations) for denial in denials]
            wide.append(Rule("opening", OUTSIDE, by=shape))
    return Block(
        denials=denials,
        code=verdict.code,
        narrow=tuple(rule for rule in narrow if rule),
        wide=tuple(wide),
        leaves_work_undone=verdict.grade != "look" and not is_check,
        new_scripts=tuple(each.text for each in scripts if each.text and not is_known(each)),
    )


def split_off_gates(block: Block, locations: Locations) -> tuple[list[Requirement], Block]:
    """The gates among what was denied, and a block of the rest."""
    gates, rest = [], []
    for denial in block.denials:
        gate = _gate_of(denial, locations)
        if gate:
            gates.append(gate)
        else:
            rest.append(denial)
    if not gates:
        return [], block
    targets = {f"{WRITE}{locations.shown(denial.target)}" for denial in block.denials if denial not in rest}
    narrow = tuple(rule for rule in block.narrow if rule.target not in targets)
    return list(dict.fromkeys(gates)), structs.replace(block, denials=rest, narrow=narrow)


def _gate_of(denial: Denial, locations: Locations) -> Requirement | None:
    """A generator may name a new migration differently each time, so the question is then about its folder."""
    path = denial.target
    if denial.kind != "write" or not within(path, locations.root) or not _may_be_opened(path, locations):
        return None
    gated = gated_name(path, locations)
    if gated is None:
        return None
    name, kind = gated
    why = f"It writes {name}, {kind}."
    if kind == MIGRATION and not os.path.lexists(path):
        path = gated_folder(os.path.dirname(path), locations) or path
    if path != denial.target or os.path.isdir(path):
        why += f" A yes opens every gate in {locations.shown(path)}."
    gate = gates_under(locations.shown(path))
    return Requirement("edit", why, kind="gate", gate=gate, path=denial.target, access="write")


def _opening(denial: Denial, shape: str, locations: Locations) -> Rule | None:
    """The rule that opens just this. None for Sentinel's own state, and for a path that must stay read-only."""
    target = denial.target
    if target.startswith("/") and any(within(target, own) or within(own, target) for own in locations.own):
        return None
    match denial.kind:
        case "network":
            return Rule("opening", NETWORK, by=shape)
        case "port":
            return Rule("opening", f"{PORT}{target}", by=shape)
        case "secret" if target.startswith("$"):
            return Rule("secret", target, by=shape)
        case "secret":
            return Rule("secret", locations.shown(target), by=shape)
        case "read":
            return Rule("opening", f"{READ}{locations.shown(target)}", by=shape)
        case "git":
            return Rule("opening", f"{WRITE}{locations.shown(target)}", by=shape)
        case "write" | "unsaved" | "dependency" if _may_be_opened(target, locations):
            return Rule("opening", f"{WRITE}{locations.shown(target)}", by=shape)
    return None


def _may_be_opened(path: str, locations: Locations) -> bool:
    return not (within(locations.home, path) or is_secret(path) or Protection(locations).why(path))
