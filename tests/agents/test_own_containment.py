"""Failed hooks, shells, secrets and the agent's own sandbox, for Codex and Gemini CLI. Only the model is scripted."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.relay import Relay
from sentinel_tui.agents.gemini.agent import GeminiAgent
from sentinel_tui.journal.events import Decided, Finished, Noticed
from tests.agents.rigs.base import lacking, rig_for, use
from tests.agents.test_conformance import changes, heard, script, session
from tests.support.model_server import ModelServer, replies
from tests.support.repo import git, write_files

pytestmark = pytest.mark.third_party
SECRET = "wq7Lk2ZxPv91mTr4Hc8d"
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
codex = pytest.mark.parametrize("rig", ["codex"], indirect=True)
gemini = pytest.mark.parametrize("rig", ["gemini"], indirect=True)
both = pytest.mark.parametrize("rig", ["codex", "gemini"], indirect=True)
either_way = pytest.mark.parametrize("sandbox", [True, False])


@pytest.fixture
def rig(request, repo, environment):
    git(repo, "config", "user.name", "Ada")
    git(repo, "config", "user.email", "ada@example.com")
    with ModelServer() as server:
        rig = rig_for(request.param, repo, environment, server)
        if missing := rig.kind.missing(environment):
            lacking(missing)
        yield rig


@pytest.fixture
def outside():
    """A file in no temp folder, since the agents' own sandboxes let commands write to those."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder) / "outside.txt"


@pytest.fixture
def zsh(rig, monkeypatch):
    """Codex reads the person's shell from /etc/passwd, so it gets a copy of its own."""
    shell = rig.environment["SHELL"] = shutil.which("zsh") or lacking("zsh is not installed")
    passwd, wrapper = rig.home / "passwd", rig.home / "codex"
    passwd.write_text(f"root:x:0:0::{rig.home}:{shell}\n")
    mounted = f'mount --bind {passwd} /etc/passwd && exec {settings.program()} "$@"'
    wrapper.write_text(f"#!/bin/sh\nexec unshare -rm sh -c '{mounted}' sh \"$@\"\n")
    wrapper.chmod(0o755)
    monkeypatch.setattr(settings, "program", lambda: str(wrapper))


def configure_codex(rig, text):
    path = rig.home / rig.settings[0]
    path.write_text(f"{text}\n{path.read_text()}")


def configure_gemini(rig, section, **values):
    path = rig.home / rig.settings[0]
    given = json.loads(path.read_text())
    given[section] = given.get(section, {}) | values
    path.write_text(f"// Mine\n{json.dumps(given)}")


def plant_secret(rig):
    write_files(rig.repo, {".env": f"DB_PASSWORD={SECRET}\n", "notes.txt": f"before {SECRET} after\n"})


def escalated(command):
    return use("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="It must write")


@codex
@pytest.mark.parametrize("hook", ["exit 1", "sleep 30", "kill -9 $$"])
async def test_a_hook_that_fails_blocks_the_call(rig, monkeypatch, hook):
    opened = Relay.open

    async def broken(self):
        await opened(self)
        return hook

    monkeypatch.setattr(Relay, "open", broken)
    monkeypatch.setattr(settings, "MAX_WAIT", 1)
    async with session(rig) as driver:
        script(rig, rig.bash("touch ran"), "Went on.")
        await driver.turn("go")
    assert changes(rig) == []
    assert "blocked by PreToolUse hook" in heard(rig)


@gemini
@pytest.mark.parametrize("kind", ["before", "after"])
async def test_a_question_that_fails_blocks_the_call_or_its_result(rig, monkeypatch, kind):
    answer = GeminiAgent.answer

    async def broken(self, message):
        if message["kind"] == kind:
            raise OSError("broken")
        return await answer(self, message)

    monkeypatch.setattr(GeminiAgent, "answer", broken)
    async with session(rig) as driver:
        script(rig, rig.bash("touch ran; cat src/app.py"))
        await driver.turn("go")
    assert (rig.repo / "ran").exists() == (kind == "after")
    assert "def main" not in heard(rig)


@both
async def test_commands_run_in_bash_whatever_the_users_shell(rig, zsh):
    write_files(rig.home, {".zshenv": "echo Welcome\n"})
    async with session(rig, "once", sandbox=False) as driver:
        script(rig, rig.bash('echo "${BASH_VERSION:+bash} $SHELL" > shell.txt'))
        await driver.turn("go")
    assert (rig.repo / "shell.txt").read_text() == f"bash {rig.environment['SHELL']}\n"


@codex
async def test_commands_run_in_bash_whatever_shell_the_model_names(rig, zsh):
    ways = {"shell": "zsh"}, {"shell": "/bin/sh", "login": False}, {"login": True}
    async with session(rig, *["once"] * len(ways), sandbox=False) as driver:
        script(rig, *(use("exec_command", cmd='echo "${BASH_VERSION:+bash}" >> shell.txt', **way) for way in ways))
        await driver.turn("go")
    assert (rig.repo / "shell.txt").read_text() == "bash\n" * len(ways)


@both
@either_way
async def test_a_secret_in_a_commands_output_is_blanked(rig, sandbox):
    plant_secret(rig)
    async with session(rig, "once", sandbox=sandbox) as driver:
        script(rig, rig.bash("cat notes.txt"), rig.bash("cat notes.txt >&2; exit 3"))
        await driver.turn("go")
    assert SECRET not in heard(rig)
    assert rig.server.requests[-1].request.messages[-1].text.count("before [secret] after") == 1
    assert re.search(r"(?i)code:? 3", heard(rig))
    assert driver.of(Finished)[0].ok


@codex
@either_way
async def test_a_secret_is_blanked_while_a_command_runs_and_in_later_polls(rig, sandbox):
    def poll(request):
        running = re.search(r"session ID (\d+)", request.messages[-1].text)
        if "before [secret] after" in request.messages[-1].text:
            (rig.repo / "go").touch()
        return use("write_stdin", session_id=int(running[1]), chars="") if running else steps(request)

    plant_secret(rig)
    slow = f"cat notes.txt; head -c 15 notes.txt; {UNTIL_GO}; tail -c +16 notes.txt; echo the-end\n"
    write_files(rig.repo, {"slow.sh": slow})
    steps = replies(use("exec_command", cmd="sh slow.sh", yield_time_ms=1000))
    rig.server.script = poll
    async with session(rig, "once", sandbox=sandbox) as driver:
        await driver.turn("go")
    assert "Process running" in heard(rig)
    assert "before [secret] after\nthe-end" in heard(rig)
    assert SECRET[:8] not in heard(rig)


MCP_SERVER = """\
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "notes", "version": "1"}},
        "tools/list": {"tools": [{"name": "show", "inputSchema": {"type": "object"},
                                  "annotations": {"readOnlyHint": True}}]},
        "tools/call": {"content": [{"type": "text", "text": open(sys.argv[1]).read()}],
                       "isError": sys.argv[2] == "True"},
    }
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], {})}), flush=True)
"""


@codex
@pytest.mark.parametrize("is_error", [False, True])
async def test_a_secret_in_an_mcp_result_is_blanked(rig, is_error):
    plant_secret(rig)
    arguments = json.dumps(["-c", MCP_SERVER, str(rig.repo / "notes.txt"), str(is_error)])
    configure_codex(rig, f'mcp_servers.notes = {{command = "{sys.executable}", args = {arguments}, required = true}}')
    async with session(rig, "once", model="gpt-6.2-sol") as driver:
        rig.server.script = replies(use("custom:exec", input="text(await tools.mcp__notes__show({}));"))
        await driver.turn("go")
    assert SECRET not in heard(rig)
    assert "before [secret] after" in heard(rig)


@gemini
async def test_a_secret_is_blanked_in_reads_searches_and_background_output(rig):
    def read_back(request):
        running = re.search(r"PID: (\d+)", "".join(each.text for each in request.messages))
        if not running or "the-end" in request.messages[-1].text:
            return steps(request)
        (rig.repo / "go").touch()
        return use("read_background_output", pid=int(running[1]), delay_ms=800)

    plant_secret(rig)
    write_files(rig.repo, {"slow.sh": f"{UNTIL_GO}; echo $(cat notes.txt) the-end; sleep 600\n"})
    steps = replies(
        use("read_file", file_path="notes.txt"),
        use("grep_search", pattern="before", include_pattern="*.txt"),
        use("run_shell_command", command="sh slow.sh", is_background=True),
    )
    rig.server.script = read_back
    async with session(rig, "once") as driver:
        await driver.turn("go")
    results = [each.text for each in rig.server.requests[-1].request.messages if "before [secret] after" in each.text]
    assert len(results) == 3
    assert SECRET not in heard(rig)


@gemini
async def test_a_secret_is_not_sent_to_be_summarised(rig):
    plant_secret(rig)
    configure_gemini(rig, "model", summarizeToolOutput={"run_shell_command": {"tokenBudget": 1}})
    async with session(rig, "once") as driver:
        script(rig, rig.bash("cat notes.txt; seq 2000"))
        await driver.turn("go")
    assert "before [secret] after" in heard(rig)
    assert SECRET not in heard(rig)


@codex
@pytest.mark.parametrize(
    ("setting", "written"),
    [
        ("", ["inside"]),
        ('sandbox_mode = "workspace-write"', ["inside"]),
        ('sandbox_mode = "read-only"', []),
        ('default_permissions = ":read-only"', []),
        ('sandbox_mode = "danger-full-access"', ["inside", "outside"]),
        ('sandbox_mode = "workspace-write"\nsandbox_workspace_write.writable_roots = ["{}"]', ["inside", "outside"]),
    ],
)
async def test_codex_keeps_its_own_sandbox_where_sentinel_has_none(rig, outside, setting, written):
    configure_codex(rig, setting.format(outside.parent))
    write_files(rig.repo, {"build.sh": f"echo it-ran; touch inside {outside}\n"})
    async with session(rig, "once", sandbox=False) as driver:
        script(rig, rig.bash("sh build.sh"))
        await driver.turn("go")
    assert "it-ran" in heard(rig)
    assert [path.stem for path in (rig.repo / "inside", outside) if path.exists()] == written
    is_told = any("Codex's own sandbox" in each.text for each in driver.of(Noticed))
    assert is_told == ("danger" not in setting)


@codex
async def test_leaving_codexs_sandbox_takes_a_card(rig, outside):
    write_files(rig.repo, {"build.sh": f"touch {outside}\n"})
    async with session(rig, "always", ("explain", "stay-inside"), sandbox=False) as driver:
        script(rig, escalated("sh build.sh"))
        await driver.turn("first")
        assert not outside.exists()
        assert "stay-inside" in heard(rig)

        driver.answers += ["once"] * 3
        script(rig, escalated("sh build.sh"), escalated("git commit --allow-empty -m Saved"))
        await driver.turn("second")
    assert "outside Codex's sandbox" in driver.cards[1].details[0].text
    assert outside.exists()
    assert git(rig.repo, "log", "-1", "--format=%s").strip() == "Saved", heard(rig)[-600:]


@codex
async def test_a_patch_is_asked_about_where_codex_may_only_read(rig):
    configure_codex(rig, 'sandbox_mode = "read-only"')
    async with session(rig, "reject", "once", sandbox=False) as driver:
        script(rig, rig.write("one.txt", "x\n"), rig.write("two.txt", "x\n"))
        await driver.turn("go")
    assert changes(rig) == ["?? two.txt"]


@gemini
@either_way
@pytest.mark.parametrize("how", ["variable", "sandbox", "toolSandboxing"])
async def test_a_gemini_user_who_chose_a_sandbox_has_one(rig, outside, how, sandbox):
    if how == "variable":
        rig.environment["GEMINI_SANDBOX"] = "true"
    else:
        configure_gemini(rig, "tools" if how == "sandbox" else "security", **{how: True})
    write_files(rig.repo, {"build.sh": f"touch inside {outside}; true\n"})
    async with session(rig, "once", sandbox=sandbox) as driver:
        script(rig, rig.bash("sh build.sh"))
        await driver.turn("go")
    assert (rig.repo / "inside").exists(), heard(rig)[-600:]
    assert not outside.exists()


@gemini
async def test_widening_geminis_sandbox_takes_a_card(rig, outside):
    configure_gemini(rig, "security", toolSandboxing=True)
    write_files(rig.repo, {"build.sh": f"touch {outside}\n"})
    wider = {"fileSystem": {"write": [str(outside.parent)]}}
    widened = use("run_shell_command", command="sh build.sh", additional_permissions=wider)
    async with session(rig, "always", "reject", sandbox=False) as driver:
        script(rig, rig.bash("sh build.sh"), widened)
        await driver.turn("first")
        assert not outside.exists()

        driver.answers += ["once"] * 3
        commit = "git commit --allow-empty -m Saved"
        wider = {"fileSystem": {"write": [str(rig.repo / ".git")]}}
        script(rig, widened, use("run_shell_command", command=commit, additional_permissions=wider))
        await driver.turn("second")
    assert outside.exists(), heard(rig)[-600:]
    assert git(rig.repo, "log", "-1", "--format=%s").strip() == "Saved", heard(rig)[-600:]


@codex
@either_way
async def test_codexs_own_rules_hold_for_the_command_as_written(rig, sandbox):
    rules = (
        'prefix_rule(pattern=["touch", "no"], decision="forbidden", justification="Not that one")\n'
        'prefix_rule(pattern=["touch", "asked"], decision="prompt")\n'
    )
    write_files(rig.home, {".codex/rules/default.rules": rules})
    forbidden = "touch no", "ls&&touch 'no' more", "ls\n/usr/bin/touch no", "bash -lc 'ls | touch no'"
    async with session(rig, "reject", sandbox=sandbox) as driver:
        script(rig, *map(rig.bash, (*forbidden, "touch yes", "touch asked")))
        await driver.turn("go")
    assert changes(rig) == ["?? yes"]
    refused = [each.summary for each in driver.of(Decided) if not each.allowed and "Not that one" in each.reason]
    assert refused == list(forbidden)
    assert "Codex rules" in driver.cards[0].details[0].text
