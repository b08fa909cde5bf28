"""Which ways past the sandbox a person may be offered, after it has blocked a command."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import NETWORK, OUTSIDE, PORT, READ, WRITE
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.classify import is_secret
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.protection import Protection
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
    for requirement in verdict.code:
        if requirement.rule:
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
