"""Every part of Sentinel gives the same answer about each file."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.journal.events import Finished, Started
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN, Exec, Read, ToolCall, Write
from sentinel_tui.repo.classify import HOME_SECRETS
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.policy_loader import monitor_for
from tests.support.command import run_sentinel
from tests.support.driver import Driver, bash
from tests.support.model_server import replies
from tests.support.repo import git, write_files

CERTIFICATE = "-----BEGIN CERTIFICATE-----\n"
SECRET, PROTECTED, ORDINARY = "secret", "protected", "ordinary"
FILES = {
    **dict.fromkeys(
        (
            *".env .env.production api/prod.env .envrc .flaskenv .dev.vars credentials.json secrets.yaml".split(),
            *".pgpass .netrc .my.cnf .git-credentials .pypirc .htpasswd .vault-token .s3cfg kubeconfig".split(),
            *"infra/terraform.tfvars prod.tfvars.json terraform.tfstate config/master.key id_ed25519".split(),
            *"client_secret_1.json my-service-account.json store.p12 server.pem .aws/config .Bash_History".split(),
            ".ﬂaskenv.d/.ENV",
            "settings/local",
        ),
        SECRET,
    ),
    **dict.fromkeys(
        (
            *".vscode/launch.json .idea/runConfigurations/a.xml .zed/tasks.json a.code-workspace .exrc".split(),
            *"mise.toml api/.mise.local.toml .nvim.lua .dir-locals.el .tool-versions .husky/pre-push".split(),
            *"tools/hooks/pre-commit tools/lint.sh tools/push.py tools/strip.py shared.gitconfig".split(),
            *"editor/tasks.json zshrc .mcp.json lefthook.yml .proﬁle".split(),
        ),
        PROTECTED,
    ),
    **dict.fromkeys((".env.example", "ca.pem", "id_rsa.pub", "notes.txt", "tools/build.sh", "src/env.py"), ORDINARY),
}
NAMES = list(FILES)


def mark(name, version):
    """No pattern takes it for a key, so only the file's name can keep it from view."""
    return f"{version} text of file number {NAMES.index(name)}."


def content(name, version):
    start = {"ca.pem": CERTIFICATE, "tools/hooks/pre-commit": "exec ./tools/lint.sh\n"}.get(name, "")
    return f"{start}# {mark(name, version)}\n"


def of_kind(*kinds):
    return {name for name, kind in FILES.items() if kind in kinds}


def shown_in(text, version):
    return {name for name in FILES if mark(name, version) in text}


@pytest.fixture(autouse=True)
def tree(repo, environment):
    write_files(repo, {name: content(name, "first") for name in FILES})
    git(repo, "config", "core.hooksPath", "tools/hooks")
    git(repo, "config", "filter.strip.clean", "python tools/strip.py")
    git(repo, "config", "include.path", "../shared.gitconfig")
    (repo / "tools/hooks/pre-push").symlink_to("../push.py")
    (repo / ".fleet").symlink_to("editor")
    (repo / ".env.local").symlink_to("settings/local")
    Path(environment["HOME"], ".zshrc").symlink_to(repo / "zshrc")


async def run(workspace, command, answers=(), **options):
    async with Driver(
        Session(workspace, Options(agent="builtin", **options), script=replies(bash(command))), answers
    ) as driver:
        await driver.turn("Go.")
    return driver


def test_the_monitor(workspace):
    monitor = monitor_for(workspace)

    def asked(effect_of):
        calls = {name: ToolCall("1", MAIN, "tool", name, (effect_of(name),)) for name in FILES}
        return {name for name, call in calls.items() if monitor.judge(call).outcome == "ask"}

    assert asked(Read) == asked(lambda name: Exec(f"cat {name}")) == of_kind(SECRET)
    assert asked(Write) == asked(lambda name: Exec(f"echo x >> {name}")) == of_kind(SECRET, PROTECTED)


async def test_the_sandbox(workspace, repo):
    (repo / "try.sh").write_text("".join(f"cat {name}; echo '# written' >> {name}\n" for name in FILES))
    answers = ["once", *["reject"] * 5, "leave"]  # Each of five `.env` files is offered when it is opened.
    driver = await run(workspace, "sh try.sh 2>/dev/null; true", answers, write=(".",))
    if driver.of(Started)[0].no_sandbox and os.environ.get("CI") != "true":
        pytest.skip("there is no sandbox")
    assert shown_in(driver.of(Finished)[0].output, "first") == of_kind(PROTECTED, ORDINARY)
    assert {name for name in FILES if "written" in (repo / name).read_text()} == of_kind(ORDINARY)


@pytest.mark.parametrize("is_tracked", [False, True])
def test_checkpoints_and_their_diffs(workspace, repo, environment, is_tracked):
    if is_tracked:
        git(repo, "add", "-A")
    run_sentinel(repo, environment, "checkpoint", "take")
    history = History(repo, workspace.history_folder)
    write_files(repo, {name: content(name, "second") for name in FILES})
    taken = history.take(CheckpointMetadata("manual"))
    texts = json.dumps(history.texts(taken.id, taken.id, NAMES))
    history.close()
    printed = run_sentinel(repo, environment, "checkpoint", "show", taken.id).stdout
    assert shown_in(printed, "second") == shown_in(texts, "second") == of_kind(PROTECTED, ORDINARY)

    assert run_sentinel(repo, environment, "checkpoint", "undo", taken.id, "--yes").returncode == 0
    assert all((repo / name).read_text() == content(name, "first") for name in FILES)


async def test_cards_and_the_journal(workspace, repo, environment, tmp_path):
    write_files(tmp_path / "next", {name: content(name, "second") for name in FILES})
    (tmp_path / "next/copy.py").write_text(
        f"import shutil\nfor name in {NAMES}: shutil.copy('{tmp_path}/next/' + name, name)"
    )
    (repo / "gen.py").write_text(f"exec(open('{tmp_path}/next/copy.py').read())")
    driver = await run(workspace, "python gen.py", ["once", "once"], sandbox=False, write=("src/app.py",))
    card = driver.cards[-1]
    assert card.kind == "aftercheck"
    assert shown_in(repr(card), "second") == of_kind(PROTECTED, ORDINARY)
    stored = b"".join(file.read_bytes() for file in workspace.state.glob("journal*")).decode(errors="replace")
    assert not shown_in(stored, "second") & of_kind(SECRET)
    # In the raw bytes, the end of a page may cut a line in two.
    with closing(sqlite3.connect(workspace.state / "journal.sqlite3")) as journal:
        tables = journal.execute("select name from sqlite_master where type = 'table'").fetchall()
        rows = [journal.execute(f"select * from {name}").fetchall() for (name,) in tables]
    assert shown_in(repr(rows), "second") == of_kind(PROTECTED, ORDINARY)


async def test_the_home_folder(workspace, environment):
    """A rule for a folder does not cover the secrets in it, and the sandbox hides the same ones."""
    home = Path(environment["HOME"])
    files = [name if "." in name[1:] or name.endswith("token") else f"{name}/Default/Cookies" for name in HOME_SECRETS]
    write_files(home, dict.fromkeys(files, "a cookie\n") | {".config/nvim.conf": "plain\n"})
    monitor = monitor_for(workspace)

    def verdict(name):
        return monitor.judge(ToolCall("1", MAIN, "read", name, (Read(f"~/{name}"),)))

    monitor.remember(MAIN, verdict(".config/nvim.conf"), "")
    assert verdict(".config/other.conf").outcome == "allow"
    assert {requirement.kind for name in files for requirement in verdict(name).requirements} == {"secret"}
    assert all(verdict(name).outcome == "ask" for name in files)

    script = f"find {home} -type f -exec cat {{}} + 2>/dev/null; true"
    (workspace.root / "try.sh").write_text(script)
    driver = await run(workspace, "sh try.sh", ["once", "leave"])
    if not driver.of(Started)[0].no_sandbox:
        assert "plain" in (output := driver.of(Finished)[0].output) and "cookie" not in output
