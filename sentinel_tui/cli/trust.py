"""`sentinel trust`: shows the repository's agent set-up, and trusts that exact content."""

from argparse import ArgumentParser, Namespace
from textwrap import indent

from sentinel_tui.agent_setup.finding import Found, find_setup
from sentinel_tui.agent_setup.places import PLACES
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.cards.trust import contents, item_lines
from sentinel_tui.cli.common import confirmed, here
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.printable import printable
from sentinel_tui.workspace.policy_loader import repository_rules
from sentinel_tui.workspace.trust import left_out, trust
from sentinel_tui.workspace.workspace import Workspace


def configure(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--yes", action="store_true", help="trust it without asking")
    group.add_argument("--revoke", action="store_true", help="take back all trust in this repository's set-up")


def run(arguments: Namespace) -> int:
    workspace = here()
    store = TrustStore(workspace.trust_folder)
    if arguments.revoke:
        had_any = store.has_any()
        store.revoke()
        print("This repository's set-up is no longer trusted." if had_any else "Nothing was trusted here.")
        return 0
    by_agent = {agent: find_setup(agent, workspace.root, workspace.cwd) for agent in PLACES}
    redactor = Redactor(workspace.environment, workspace.root)
    print(printable(redactor.in_text(_description(workspace, by_agent, store))), end="")
    waiting = [found for found in by_agent.values() if store.untrusted(found)]
    if not waiting:
        has_any = any(found.items for found in by_agent.values())
        print("All of it is trusted already." if has_any else "This repository has no agent set-up that needs trust.")
        return 0
    if not (arguments.yes or confirmed("Trust this exact content?")):
        print("Nothing was trusted. `--yes` trusts it without asking.")
        return 1
    for found in waiting:
        trust(workspace, found)
    print("Trusted. A change to it asks again, and `sentinel trust --revoke` takes this back.")
    return 0


def _description(workspace: Workspace, by_agent: dict[str, Found], store: TrustStore) -> str:
    """The files come first, so that the summary is what stays on screen."""
    details = dict.fromkeys(detail for found in by_agent.values() for detail in contents(found, store))
    sections = [(detail.title, detail.text.rstrip("\n")) for detail in details]
    for agent, found in by_agent.items():
        if found.items:
            state = "trusted" if store.is_trusted(found) else "not trusted"
            lines = (printable(line, lines=False) for line in item_lines(found.items))
            sections.append((f"{AGENTS[agent].title}: {state}", "\n".join(lines)))
    rules = repository_rules(workspace)
    if held := [f"{rule.action:<5}  {rule.describe()} ({rule.file})" for rule in rules.contents().rules]:
        sections.append(("In force without trust, for every agent", "\n".join(held)))
    if notes := dict.fromkeys(note for found in by_agent.values() for note in left_out(workspace, found, rules)):
        sections.append(("Left out, trusted or not", "\n".join(notes)))
    return "".join(f"{title}\n{indent(text, '    ')}\n\n" for title, text in sections)
