import json

import pytest

from sentinel_tui import __version__
from sentinel_tui.journal.options import Options
from sentinel_tui.session.session import Session
from tests.support.driver import Driver, bash
from tests.support.model_server import replies


def test_version_imports_neither_textual_nor_a_provider(sentinel, environment):
    environment["PYTHONPROFILEIMPORTTIME"] = "1"
    result = sentinel("--version")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert result.stdout == f"sentinel {__version__}\n"
    assert "sentinel_tui" in imported
    assert not imported & {"textual", "rich", "pydantic_ai", "anthropic", "openai", "google", "claude_agent_sdk"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--agent", "nobody"], "builtin"),
        (["--budget", "nan"], "not an amount"),
        (["--budget", "0"], "more than 0"),
        (["--base-url", "localhost"], "not a URL"),
        ([], "needs a terminal"),
    ],
)
def test_bad_usage_is_named(sentinel, words, message):
    result = sentinel(*words)
    assert result.returncode == 2
    assert message in result.stderr


async def test_log_prints_each_decision_as_text(sentinel, workspace):
    script = replies(bash("ls"), bash("make '\x1b[2J'"))
    async with Driver(Session(workspace, Options(), script=script), [("explain", "not now")]) as driver:
        await driver.turn("go")
    printed = sentinel("log").stdout
    assert "\x1b" not in printed
    assert r"make '\x1b[2J'" in printed
    decisions = [json.loads(line) for line in sentinel("log", "--json").stdout.splitlines()]
    assert [(each["allowed"], each["by"]) for each in decisions] == [(True, "monitor"), (False, "person")]
    assert "not now" in decisions[1]["reason"]
    assert "no session" in sentinel("log", "zzzz").stderr
