"""The cards that say what the sandbox blocked, and offer a way past it."""

from collections.abc import Mapping, Sequence
from uuid import uuid4

from msgspec import structs

from sentinel_tui.cards.answers import OPEN_GATE
from sentinel_tui.cards.gate import GATE_TITLE, file_text, gate_details
from sentinel_tui.cards.undo_limits import PAST_THE_SANDBOX
from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card, Choice, Detail
from sentinel_tui.policy.blocks import Block
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.sockets import is_socket

TITLE = "The sandbox blocked this command"
REACHES_ALL = "A yes covers all code that this kind of command runs, including what the agent writes later."
NO_GRANT = "No answer can allow this. Run it yourself if need be."
LEAVE = Choice("n", "leave", "leave it blocked")
NARROW = Choice.lasting("a", "narrow", "allow that", "ledger")
WIDE = Choice.lasting("u", "wide", "run it with no sandbox", "ledger")


def blocked_card(call: ToolCall, block: Block, locations: Locations) -> Card:
    """For a person who is there, and can choose between the narrow grant and the wide one."""
    offers = {choice: rules for choice, rules in ((NARROW, block.narrow), (WIDE, block.wide)) if rules}
    return _card(call, block, locations, offers, refusals=(LEAVE,))


def parked_blocked_card(call: ToolCall, block: Block, locations: Locations) -> Card:
    """For the inbox. A parked question has one grant, so it offers the narrowest, if there is any."""
    if not block.narrowest:
        why = (_diagnosis(block, locations), NO_GRANT)
        return Card("", "blocked", call.principal, TITLE, call.summary, (REJECT, EXPLAIN), why=why, language="bash")
    choice = structs.replace(NARROW if block.narrow else WIDE, value=ALWAYS.value)
    return _card(call, block, locations, {choice: block.narrowest}, refusals=(REJECT, EXPLAIN))


async def blocked_gate_card(call: ToolCall, gates: Sequence[Requirement], locations: Locations) -> Card:
    """For the inbox. The write was refused, so the blast radius is that of the files as they are."""
    paths = [locations.shown(each.path) for each in gates]
    changes = [(locations.shown(each.path), file_text(each.path), None) for each in gates]
    return Card(
        id=uuid4().hex,
        kind="gate",
        principal=call.principal,
        title=GATE_TITLE,
        subject=call.summary,
        language="bash",
        why=tuple(each.why for each in gates),
        details=tuple(await gate_details(changes, locations, unknown=paths, are_gated=True)),
        choices=(OPEN_GATE, REJECT, EXPLAIN),
    )


def denied_in_words(denials: Sequence[Denial], locations: Locations) -> str:
    return ", ".join(_described(denial, locations) for denial in denials)


def _card(
    call: ToolCall,
    block: Block,
    locations: Locations,
    offers: Mapping[Choice, Sequence[Rule]],
    refusals: Sequence[Choice],
) -> Card:
    shapes = [each.rule for each in block.code if each.rule]
    losses = [*_losses(block, locations), *_git_losses(block), *_socket_losses(block)]
    grants = [
        structs.replace(choice, remembers=tuple(rule.describe() for rule in (*rules, *shapes)))
        for choice, rules in offers.items()
    ]
    return Card(
        id=uuid4().hex,
        kind="blocked",
        principal=call.principal,
        title=TITLE,
        subject=call.summary,
        language="bash",
        why=(_diagnosis(block, locations), *losses, REACHES_ALL),
        undo="" if losses else PAST_THE_SANDBOX,
        remembers=next((grant.remembers for grant in grants), ()),
        details=tuple(Detail("What the script holds", script) for script in block.new_scripts),
        choices=(*grants, *refusals),
    )


def _diagnosis(block: Block, locations: Locations) -> str:
    return f"It was denied {denied_in_words(block.denials, locations)}."


def _losses(block: Block, locations: Locations) -> list[str]:
    """One sentence for all the files that a grant would put beyond undo."""
    paths = [locations.shown(each.target) for each in block.denials if each.kind == "unsaved"]
    if not paths:
        return []
    if len(paths) == 1:
        return [f"No checkpoint holds {paths[0]}, so undo could not bring it back."]
    if len(paths) == len(block.denials):
        return ["No checkpoint holds any of these, so undo could not bring them back."]
    return [f"No checkpoint holds {', '.join(paths)}, so undo could not bring them back."]


def _git_losses(block: Block) -> list[str]:
    if any(each.kind == "git" for each in block.denials):
        return ["Undo cannot take back every change in a git folder, such as one to its settings or reflogs."]
    return []


def _socket_losses(block: Block) -> list[str]:
    if any(each.kind == "secret" and is_socket(each.target) for each in block.denials):
        return ["Through a socket, code can do all that its server can, outside the sandbox and beyond undo."]
    return []


def _described(denial: Denial, locations: Locations) -> str:
    target = denial.target
    if target.startswith("/"):
        target = locations.shown(target)
    match denial.kind:
        case "network":
            return "the network"
        case "port":
            return f"port {target} of this machine"
        case "secret" if is_socket(denial.target):
            return f"the socket {target}"
        case "secret":
            return f"the secret {target}"
        case "read":
            return f"a read of {target}"
        case "write" | "git" | "unsaved" | "dependency":
            return f"a write to {target}"
    return target
