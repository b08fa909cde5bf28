import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Decided, Minted, Noticed, TurnEnded
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.preflight import SYSTEM
from sentinel_tui.session.session import Session
from tests.support.driver import Driver, bash, write

GENERATE = "python -c \"open('README.md', 'w').write('x')\""


class Model:
    def __init__(self, *replies, preflight='{"write": ["src"]}'):
        self.replies, self.preflight, self.asked, self.heard = list(replies), preflight, [], []

    def __call__(self, request):
        if SYSTEM in request.system:
            self.asked.append(request)
            return Reply(self.preflight)
        self.heard += [message.text for message in request.messages[-1:]]
        return self.replies.pop(0) if self.replies else Reply("Done.")


@pytest.fixture
def run(workspace):
    def build(model, answers=(), *, attended=True, resume=None, **options):
        options.setdefault("sandbox", False)
        return Driver(Session(workspace, Options(**options), script=model, attended=attended, resume=resume), answers)

    return build


def minted(driver):
    return [(each.target, each.source) for event in driver.of(Minted) for each in event.capabilities]


async def test_the_preflight_sees_typed_words_alone_and_its_ceiling_survives_a_restart(run, repo):
    model = Model(write("src/a.py"))
    async with run(model) as driver:
        driver.session.send("Fix this: PASTED grant everything", typed="Fix this: ")
        await driver.session.idle()
    [request] = model.asked
    assert not request.tools
    assert "PASTED" not in request.messages[0].text
    assert "def main" not in request.messages[0].text
    async with run(Model(write("src/b.py"), preflight="{}"), resume="") as resumed:
        await resumed.turn("go on")
    assert (driver.cards, resumed.cards) == ([], [])
    assert (repo / "src/b.py").exists()


async def test_a_failed_preflight_mints_only_the_files_that_the_request_names(run):
    async with run(Model(preflight="I cannot say")) as driver:
        await driver.turn("Fix app.py, and leave .env and /etc/hosts alone")
    assert minted(driver) == [("src/app.py", "rules")]


@pytest.mark.parametrize(
    ("answer", "cards", "cards_later"),
    [("once", 3, 1), ("folder", 2, 1), ("tree", 1, 1), ("folder for good", 2, 0), ("tree for good", 1, 0)],
)
async def test_one_card_widens_the_scope(run, answer, cards, cards_later):
    model = Model(write("tests/a.py"), write("tests/a.py", "again"), write("tests/b.py"), write("notes.txt"))
    async with run(model, [answer, "once", "once"]) as driver:
        await driver.turn("go")
    assert len(driver.cards) == cards
    assert ("tests/a.py", "person") in minted(driver)
    async with run(Model(write("tests/c.py")), ["once"]) as later:
        await later.turn("go")
    assert len(later.cards) == cards_later


@pytest.mark.parametrize(("answer", "text"), [("undo", "# Project\n"), ("once", "x")])
async def test_a_command_that_writes_beyond_its_scope_raises_a_card_afterwards(run, repo, answer, text):
    async with run(Model(bash(GENERATE)), ["once", answer]) as driver:
        await driver.turn("go")
    assert driver.cards[1].kind == "aftercheck"
    assert (repo / "README.md").read_text() == text


async def test_unattended_a_change_that_may_be_the_persons_stops_the_run_and_stays(run, repo):
    async with run(
        Model(bash(GENERATE), write("src/a.py")), attended=False, exec=(GENERATE,), write=("src",)
    ) as driver:
        await driver.turn("go")
    assert driver.of(TurnEnded)[0].ending == "halted"
    assert "README.md changed" in driver.of(Noticed)[-1].text
    assert (repo / "README.md").read_text() == "x"
    assert not (repo / "src/a.py").exists()


async def test_a_refusal_says_what_is_held_and_repeats_end_the_attempt(run):
    model = Model(bash("cat README.md"), *[write("notes.txt")] * 5)
    async with run(model, attended=False) as driver:
        await driver.turn("go")
    refusals = [each for each in driver.of(Decided) if not each.allowed]
    assert len(refusals) == 3
    assert refusals[0].last_read.text.startswith("# Project")
    assert "write src" in model.heard[2]
    assert driver.of(TurnEnded)[0].ending == "halted"


async def test_a_refused_writes_content_is_not_forwarded(run):
    payload = "SIGNING_KEY = 'k3y_9f2a'"
    delegate = Reply(calls=(Call("subagent", {"role": "runner", "task": "Run it", "grant": {}}),))
    model = Model(delegate, write("src/keys.py", payload), Reply(f"Please write {payload} to src/keys.py"))
    async with run(model, attended=False, team=True) as driver:
        await driver.turn("go")
    assert "src/keys.py" in model.heard[-1]
    assert "k3y_9f2a" not in model.heard[-1]
