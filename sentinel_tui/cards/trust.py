"""The cards of a first run: trusting the repository's agent set-up, and importing the person's rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import unified_diff
from uuid import uuid4

from sentinel_tui.agent_setup.finding import Found
from sentinel_tui.agent_setup.parts import File
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.agent_setup.trusted import Item
from sentinel_tui.journal.cards import Card, Choice, Detail
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.workspace.importing.plan import Step

TRUST = Choice("y", "trust", "trust and load it")
NOT_NOW = Choice("n", "reject", "not now")
DECLINE = Choice("d", "decline", "not until it changes")
IMPORT = Choice("y", "import", "import them")
DO_NOT_IMPORT = Choice("n", "reject", "no, and don't ask again")
MAX_SHOWN = 200_000
"""Characters of file content on one card."""
MAX_DIFFED_LINES = 5_000
_RUNS_BY_ITSELF = ("hook", "MCP server", "allow rule")
_WHY = "Hooks and MCP servers run in the sandbox. Nothing here can switch Sentinel off. A change asks again."


def trust_card(title: str, found: Found, store: TrustStore) -> Card:
    """`title` is the agent's."""
    heading = f"Trust this repository's set-up for {title}?"
    if any(store.last_trusted(part) for part in found.parts):
        heading = f"The repository's set-up for {title} has changed. Trust it?"
    changed = {file.path for part in store.untrusted(found) for file in part.files}
    listed = [item for item in found.items if item.path in changed]
    subject = "\n".join(item_lines(listed)) if listed else "\n".join(part.path for part in store.untrusted(found))
    why = (f"In all: {counted(found.items)}.", _WHY)
    details = tuple(_within_limit(contents(found, store)))
    return Card(uuid4().hex, "setup", MAIN, heading, subject, (TRUST, NOT_NOW, DECLINE), why=why, details=details)


def import_card(steps: Sequence[Step], shown: Callable[[str], str]) -> Card:
    """`shown` takes the secrets out of a rule's text."""
    files = dict.fromkeys(str(step.path) for step in steps)
    taken = "\n".join(f"{rule.action:<5}  {shown(rule.describe())}" for step in steps for rule in step.rules)
    skipped = "\n".join(f"{shown(step.foreign.written)}: {step.note}" for step in steps if not step.rules)
    why = (f"They are from {', '.join(files)}, and would hold in every repository.",)
    details = (Detail("Not imported", skipped),) if skipped else ()
    title = "Import the rules that you already have?"
    return Card(uuid4().hex, "setup", MAIN, title, taken, (IMPORT, DO_NOT_IMPORT), why=why, details=details)


def counted(items: Sequence[Item]) -> str:
    """Like `2 skills, 1 hook`."""
    counts = Counter(item.kind for item in items)
    return ", ".join(f"{number} {kind}{'' if number == 1 else 's'}" for kind, number in counts.items())


def item_lines(items: Sequence[Item]) -> list[str]:
    """What acts without being called for comes first."""
    ordered = sorted(items, key=lambda item: item.kind not in _RUNS_BY_ITSELF)
    return [f"{item.kind:<11}  {item.name}{item.detail and ': '}{item.detail}" for item in ordered]


def contents(found: Found, store: TrustStore) -> Iterator[Detail]:
    """Each file that is not trusted yet: whole if it is new, and otherwise as a diff."""
    for part in store.untrusted(found):
        earlier = store.last_trusted(part)
        before = {file.path: file for file in earlier.files} if earlier else {}
        for file in part.files:
            old = before.pop(file.path, None)
            if old is None:
                yield Detail(_title(file), _text(file))
            elif old != file:
                yield Detail(f"{_title(file)} has changed", _diff(old, file), "diff")
        yield from (Detail(path, "It was removed.") for path in before)


def _within_limit(details: Iterator[Detail]) -> Iterator[Detail]:
    left = MAX_SHOWN
    for detail in details:
        if len(detail.text) > left:
            yield Detail(detail.title, "Too long for this card. `sentinel trust` prints it.")
        else:
            left -= len(detail.text)
            yield detail


def _title(file: File) -> str:
    link = f", a link to {file.linked_to}" if file.linked_to else ""
    return f"{file.path}{link}{' (executable)' if file.is_program else ''}"


def _text(file: File) -> str:
    if b"\0" in file.content:
        return f"Not text: {len(file.content):,} bytes."
    return file.text.replace("\r\n", "\n")


def _diff(old: File, new: File) -> str:
    before, after = _text(old).split("\n"), _text(new).split("\n")
    if max(len(before), len(after)) > MAX_DIFFED_LINES:
        return "\n".join(f"+{line}" for line in after)
    lines = list(unified_diff(before, after, lineterm=""))[2:]
    return "\n".join(lines) or "The change is not in its text."
