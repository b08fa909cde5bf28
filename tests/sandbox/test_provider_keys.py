"""No provider's key reaches a command. The model is scripted."""

import subprocess

import pytest

from sentinel_tui.agents.claude.launch import shell_preamble
from sentinel_tui.journal.events import Finished
from tests.support.driver import bash

KEYS = [
    "ZAI_API_KEY",
    "MOONSHOT_API_KEY",
    "OPENCODE_API_KEY",
    "OPENCODE_AUTH_CONTENT",
    "MY_OWN_LLM_API_KEY",
    "ANTHROPIC_OAUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "CODEX_ACCESS_TOKEN",
    "COPILOT_GITHUB_TOKEN",
]


@pytest.fixture
def environment(environment):
    return environment | dict.fromkeys(KEYS, "dummy") | {"ORDINARY": "1"}


async def test_a_command_with_no_sandbox_gets_no_key(drive, repo):
    (repo / "names.py").write_text("import os\nprint(*os.environ)\n")
    async with drive(bash("python names.py"), "Done.", answers=["once"], sandbox=False) as driver:
        await driver.turn("Look")
    names = driver.of(Finished)[0].output.split()
    assert "ORDINARY" in names
    assert set(names) & set(KEYS) == set()


def test_claude_codes_shell_gets_no_key(environment):
    script = shell_preamble(environment | {"odd;name_API_KEY": "dummy"}) + "compgen -e"
    ran = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, check=True)
    assert "ORDINARY" in ran.stdout.split()
    assert set(ran.stdout.split()) & set(KEYS) == set()
