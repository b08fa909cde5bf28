"""Every choice of every kind of card gives what its label says, and no more. Only the model is scripted."""

import shutil
from contextlib import closing
from decimal import Decimal
from typing import NamedTuple, get_args, get_type_hints

import pytest

from sentinel_tui.agents.protocol import Question
from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.cards import Card
from sentinel_tui.journal.events import Asked, Decided, LoopEnded, Parked
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.loop.runner import Loop
from sentinel_tui.session.session import Session
from sentinel_tui.spend.usage import Usage
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash, write
from tests.support.model_server import replies
from tests.support.repo import PROJECT, make_repo

FILES = {
    ".gitignore": "data/\n",
    "data/a.csv": "1\n",
    "docs/a.md": "a\n",
    "tool.py": "import os, sys\nfor name in sys.argv[1:]: open(os.path.expanduser(name), 'a').write('x')\n",
    "hook.py": "open('.mcp.json', 'a').write('x')",
    "note.py": "import os; open(os.path.expanduser('~/notes/a'), 'w')",
}
MIGRATION = "migrations/0001_init.sql"
GATE = f"pass the gate to write {MIGRATION}"
TREE = "write the whole tree"
ANYTHING = "rule: any code that stays in the sandbox"
TOOL = "rule: python ./tool.py"
REFUSALS = {"reject": set(), "reject with a message": set()}


def wider(folder, *also):
    """The rows of the four keys that widen the scope. Each also names the paths that were asked for."""
    return {
        f"folder {folder}/ for this session": {f"write {folder}", *also},
        "whole tree for this session": {TREE, *also},
        f"folder {folder}/ for good": {f"write {folder}", f"rule: writing {folder}", *also},
        "whole tree for good": {TREE, "rule: writing the whole tree", *also},
    }


class Case(NamedTuple):
    kind: str
    step: object
    gains: dict
    """By label: all that the ledger, the capabilities, the gates and the limits gain."""
    options: dict = {}  # noqa: RUF012
    parks: bool = True


CASES = {
    "command": Case(
        "approval",
        bash("python tool.py src/app.py"),
        {"once": set(), "always": {TOOL}, "anything in the sandbox": {ANYTHING}, **REFUSALS},
        {"sandbox": None},
    ),
    "inline code": Case(
        "approval",
        bash("python -c 'print(1)'"),
        {"once": set(), "anything in the sandbox": {ANYTHING}, **REFUSALS},
        {"sandbox": None},
    ),
    "destroy": Case("approval", bash("git reset --hard"), {"once": set(), **REFUSALS}, {"write": (".",)}),
    "secret file": Case("approval", write("src/.env"), {"once": set(), **REFUSALS}),
    "command on the tree": Case(
        "approval",
        bash("ruff check --fix ."),
        {
            "once": set(),
            "always": {"rule: ruff check --fix <path>", "rule: writing the whole tree", TREE},
            "whole tree for this session": {TREE},
            "whole tree for good": {TREE, "rule: writing the whole tree"},
            **REFUSALS,
        },
    ),
    "approved command on a folder": Case(
        "approval",
        bash("ruff check --fix docs"),
        {
            "once": set(),
            "this path for good": {"write docs", "rule: writing docs"},
            **wider("docs", "write docs"),
            **REFUSALS,
        },
        {"exec": ("ruff check --fix docs",)},
    ),
    "command and scope": Case(
        "approval",
        bash("python tool.py src/app.py > docs/a.md"),
        {
            "once": set(),
            "always": {TOOL, "rule: writing docs/a.md", "write docs/a.md"},
            **wider("docs", "write docs/a.md"),
            **REFUSALS,
        },
    ),
    "scope": Case(
        "approval",
        write("docs/a.md"),
        {
            "this file for this session": {"write docs/a.md"},
            "this file for good": {"write docs/a.md", "rule: writing docs/a.md"},
            **wider("docs", "write docs/a.md"),
            **REFUSALS,
        },
    ),
    "gate": Case("gate", write(MIGRATION), {"open for this session": {GATE}, **REFUSALS}, {"write": (".",)}),
    "gate and scope": Case(
        "gate",
        write(MIGRATION),
        {
            "open for this session": {GATE, f"write {MIGRATION}"},
            "this file for good": {GATE, f"write {MIGRATION}", f"rule: writing {MIGRATION}"},
            **REFUSALS,
        },
    ),
    "command and gate": Case(
        "gate",
        bash(f"python tool.py src/app.py > {MIGRATION}"),
        {"once": set(), "always": {TOOL, GATE}, **REFUSALS},
        {"write": (".",)},
    ),
    "loss": Case(
        "approval",
        bash("echo 2 > data/a.csv"),
        {"allow for this session": {"pass the gate to lose data/a.csv (in an ignored folder)"}, **REFUSALS},
        {"write": (".",)},
    ),
    "command and loss": Case(
        "approval",
        bash("python tool.py src/app.py > data/a.csv"),
        {"once": set(), "always": {TOOL}, **REFUSALS},
        {"write": (".",)},
    ),
    "scope afterwards": Case(
        "aftercheck",
        bash("python tool.py docs/a.md"),
        {
            "keep and allow for this session": {"write docs/a.md"},
            "this file for good": {"write docs/a.md", "rule: writing docs/a.md"},
            **wider("docs", "write docs/a.md"),
            "undo them": set(),
            "reject with a message": set(),
        },
        {"exec": ("python tool.py docs/a.md",)},
        parks=False,
    ),
    "gate afterwards": Case(
        "aftercheck",
        bash(f"python tool.py {MIGRATION}"),
        {"keep and allow for this session": {GATE}, "undo them": set(), "reject with a message": set()},
        {"exec": (f"python tool.py {MIGRATION}",), "write": (".",)},
        parks=False,
    ),
    "protected file afterwards": Case(
        "aftercheck",
        bash("python hook.py"),
        {"keep": set(), "undo them": set(), "reject with a message": set()},
        {"exec": ("python hook.py",)},
        parks=False,
    ),
    "blocked": Case(
        "blocked",
        bash("python note.py"),
        {
            "allow that for good": {"rule: running python ./note.py writing ~/notes", "rule: python ./note.py"},
            "run it with no sandbox for good": {
                "rule: running python ./note.py outside the sandbox",
                "rule: python ./note.py",
            },
            "leave it blocked": set(),
        },
        {"exec": ("python note.py",), "sandbox": None},
        parks=False,
    ),
    "budget": Case("budget", None, {"raise to 2 turns": {"limit: 2"}, "stop here": set()}, {"turn_limit": 1}, False),
    "plan": Case(
        "plan",
        None,
        {
            "approve with those edits": {"write docs/a.md"},
            "approve only": set(),
            "approve with any edit": {TREE},
            "keep planning": set(),
            "say what to change": set(),
        },
        parks=False,
    ),
    "question": Case("question", None, {"always": set(), "answer in your own words": set()}, parks=False),
}
PARKED = {name: case for name, case in CASES.items() if case.parks}
PARKED["blocked"] = CASES["blocked"]._replace(
    gains={"allow that for good": CASES["blocked"].gains["allow that for good"], **REFUSALS}
)


def rows(cases):
    """A message does not change what a rejection grants, so one case of each kind of card tries it."""
    with_message = {case.kind: name for name, case in cases.items()}.values()
    pairs = [(name, label) for name, case in cases.items() for label in case.gains]
    return [(name, label) for name, label in pairs if label != "reject with a message" or name in with_message]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("template"), PROJECT | FILES)


@pytest.fixture
def repo(template, tmp_path):
    return shutil.copytree(template, tmp_path / "repo").resolve()


@pytest.fixture(autouse=True)
def notes(workspace):
    (workspace.home / "notes").mkdir()


def options_of(case, **more):
    return Options(**{"agent": "builtin", "write": ("src",), "sandbox": False, **case.options, **more})


def held(session):
    rules = [rule for ledger in session.monitor.ledgers for rule in ledger.contents().rules]
    return {
        *(f"rule: {rule.describe()}" for rule in rules),
        *(each.describe() for each in session.monitor.authority.ceiling.capabilities),
        *(f"limit: {amount}" for amount in session.budget_enforcer.limits.values()),
    }


def choice_of(card, case, label):
    """A choice with no row fails here. An edit is a new call, which tests/ui/cards follows."""
    assert card.kind == case.kind
    assert {each.label for each in card.choices} - {"edit"} == set(case.gains), card.why
    return next(each for each in card.choices if each.label == label)


def require_sandbox(session, case):
    if case.options.get("sandbox", False) is None and session.commands.why_no_sandbox:
        pytest.skip("There is no sandbox here")


def assert_said_on_the_card(card, choice, gained):
    rules = {each.removeprefix("rule: ") for each in gained if each.startswith("rule: ")}
    lasts = choice.label.endswith("for good") or choice.label in ("always", "anything in the sandbox")
    if card.kind == "question":
        assert not gained
    elif card.kind == "blocked":
        assert rules == set(choice.remembers)
    elif choice.value == "always":
        assert lasts and rules == set(card.remembers)
    else:
        assert bool(rules) == lasts
    if choice.label in ("once", "keep"):
        assert not gained
    if any("pass the gate" in each for each in gained) and not choice.label.endswith("for this session"):
        assert f'"{choice.label}" also opens the gates, for this session only.' in card.why


def test_every_kind_of_card_has_a_case():
    # Trust in a repository's set-up grants no agent anything, and has tests of its own.
    assert {case.kind for case in CASES.values()} | {"setup"} == set(get_args(get_type_hints(Card)["kind"]))


@pytest.mark.parametrize(("name", "label"), rows(CASES))
async def test_a_key_gives_what_its_label_says(workspace, name, label):
    case = CASES[name]
    session = Session(workspace, options_of(case), script=replies(*filter(None, [case.step] * 2)))
    first = []

    def answer(event):
        if isinstance(event, Asked):
            # The first card gets the key, and any later one is refused.
            card, keys = event.card, {each.key: each for each in event.card.choices}
            chosen = next((each for each in card.choices if each.label == label and not first), None)
            first.append(held(session))
            session.answer(card.id, (chosen or keys.get("n") or card.choices[-1]).value, "Words")

    session.subscribe(answer)
    async with Driver(session) as driver:
        await driver.turn("go")
        require_sandbox(session, case)
        if case.kind == "budget":
            await driver.turn("go on")
        if case.kind == "question":
            await session.host.ask("main", Question("Which?", ("always",)))
        if case.kind == "plan":
            await session.host.propose_plan(f"Change `docs/a.md`, `src/app.py` and `{MIGRATION}`.")
        gained = held(session) - first[0]
    choice = choice_of(driver.cards[0], case, label)
    assert gained == case.gains[label]
    assert_said_on_the_card(driver.cards[0], choice, gained)
    if label in ("once", "keep"):
        assert [card.kind for card in driver.cards] == [case.kind] * 2
        assert driver.of(Decided)[0].allowed
    elif choice.key == "y" and case.step:
        assert len(driver.cards) == 1


async def run_loop(workspace, options, *steps, resume=None):
    """Returns the session's driver, and what the session held at its end."""
    session = Session(workspace, options, script=replies(*steps), attended=False, resume=resume)
    driver, states = Driver(session), []
    session.subscribe(lambda event: isinstance(event, LoopEnded) and states.append(held(session)))
    await Loop(session, None if resume else "Work").run()
    return driver, states[0]


@pytest.mark.parametrize(("name", "label"), rows(PARKED))
async def test_a_key_in_the_inbox_gives_what_its_label_says(workspace, environment, name, label):
    case = PARKED[name]
    first, before = await run_loop(workspace, options_of(case, loop=True), case.step)
    require_sandbox(first.session, case)
    [parked] = first.of(Parked)
    choice = choice_of(parked.card, case, label)
    answered = run_sentinel(workspace.root, environment, "inbox", parked.id, choice.key)
    assert f"Answered {parked.id}: {label}." in answered.stdout
    second, after = await run_loop(workspace, Options(), case.step, case.step, resume=first.session.id)
    assert after - before == case.gains[label]
    assert_said_on_the_card(parked.card, choice, after - before)
    allowed = [each.allowed for each in second.of(Decided)]
    if label == "once":
        assert allowed == [True, False]
    elif case.kind != "blocked":
        assert allowed[0] == (label not in REFUSALS)


def answer_once(workspace, driver):
    with closing(Remote(workspace)) as remote:
        remote.answer(driver.of(Parked)[0].id, "once")


async def turn(driver):
    """Fails, and does not wait, at a card that follows a step."""

    def stop(event):
        if isinstance(event, Asked) and event.card.kind in ("blocked", "aftercheck"):
            driver.session.interrupt()

    driver.session.subscribe(stop)
    await driver.turn("go")
    assert [card.why for card in driver.cards if card.kind in ("blocked", "aftercheck")] == []


def delegate(role, **grant):
    return Reply(calls=(Call("subagent", {"role": role, "task": "Do it", "grant": grant}),))


async def test_once_in_the_inbox_is_for_the_role_that_asked(workspace):
    step, options = bash("python tool.py"), Options(agent="builtin", write=("src",), sandbox=False, loop=True)
    first, _ = await run_loop(workspace, options, delegate("runner"), step)
    answer_once(workspace, first)
    steps = (step, delegate("explorer"), step, "Refused.", delegate("runner"), step)
    second, _ = await run_loop(workspace, Options(), *steps, resume=first.session.id)
    assert [each.allowed for each in second.of(Decided) if each.tool == "bash"] == [False, False, True]


async def test_once_in_the_inbox_on_a_protected_file_is_for_the_text_that_was_shown(workspace):
    options = Options(agent="builtin", write=(".",), sandbox=False, loop=True)
    first, _ = await run_loop(workspace, options, write(".mcp.json", "shown"))
    answer_once(workspace, first)
    steps = (write(".mcp.json", "other"), write(".mcp.json", "shown"))
    second, _ = await run_loop(workspace, Options(), *steps, resume=first.session.id)
    assert [each.allowed for each in second.of(Decided)] == [False, True]


@pytest.mark.parametrize("path", ["docs/a.md", MIGRATION])
async def test_the_sandbox_and_the_after_check_honour_a_sub_agents_once(drive, repo, path):
    steps = (delegate("general"), bash(f"python -c 'print(1)' > {path}"), "Did it.", write(path))
    async with drive(*steps, answers=["once", "reject"], write=("src",)) as driver:
        await turn(driver)
    assert [card.principal == "main" for card in driver.cards] == [False, True]
    assert (repo / path).read_text() == "1\n"


async def test_the_after_check_honours_once_for_deleting_a_gated_file(drive, repo):
    async with drive(bash(f"rm {MIGRATION} && python tool.py"), answers=["once"], write=("src",)) as driver:
        await turn(driver)
    assert not (repo / MIGRATION).exists()


async def test_the_sandbox_honours_once_for_a_path_that_another_agent_was_refused(drive, repo):
    steps = (
        delegate("runner"),
        write("docs/a.md"),
        "No.",
        delegate("general"),
        bash("python -V > docs/a.md; python tool.py"),
    )
    async with drive(*steps, answers=["reject", "once", "reject"], write=(".",)) as driver:
        await turn(driver)
    assert len(driver.cards) == 2 and (repo / "docs/a.md").read_text().startswith("Python")


async def test_a_raise_is_to_the_amount_on_its_label_though_more_was_spent_since(drive):
    step = bash("ls", usage=Usage(input=1, output=10_000))
    async with drive(step, budget=Decimal(1), price=(Decimal(0), Decimal(100)), write=(".",)) as driver:
        driver.session.send("go")
        card = (await driver.until(Asked)).card
        driver.session.host.used("late", "main", "scripted", Usage(output=5_000))
        driver.session.answer(card.id, "raise")
        await driver.session.idle()
        assert card.choices[0].label == f"raise to ${driver.session.meter().dollar_limit:.2f}"
