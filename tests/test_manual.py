"""Runs the `sentinel` commands and loads the TOML that the manual shows, and follows its links."""

import re
import shlex
from argparse import ArgumentParser
from pathlib import Path

import pytest

from sentinel_tui.agents.script import Reply
from sentinel_tui.cli import eval as eval_command
from sentinel_tui.journal.options import Options
from sentinel_tui.ui.palette import read_palettes
from sentinel_tui.workspace.policy_loader import session_monitor
from tests.support.command import run_sentinel
from tests.support.model_server import ModelServer, replies
from tests.support.repo import write_files

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TOML_FILES = {
    "authority": "roles.toml",
    "ledger": "ledger.toml",
    "programs": "programs/mine.toml",
    "sandbox": "programs/mine.toml",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    found = re.findall(r"^(?:\w+=\S+ )*sentinel\b([^>|\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(text, comments=True) for text in found]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_its_commands_are_accepted(page, repo, environment):
    """One may find nothing to act on here, or no terminal, and say so. A loop gets a scripted model."""
    write_files(repo, {"task.md": "Do it.", "sessions.jsonl": '{"command": "ls"}\n'})
    with ModelServer(replies(then=Reply("Done."))) as server:
        scripted = ["--agent=builtin", f"--base-url={server.openai_url}", "--price=1,1", "--rounds=1"]
        for words in commands(page):
            if words[:1] == ["eval"]:  # It runs for minutes.
                eval_command.configure(parser := ArgumentParser())
                parser.parse_args(words[1:])
                continue
            is_loop = words[:1] == ["run"]
            ran = run_sentinel(repo, environment, *words, *scripted * is_loop)
            assert not re.search("^usage:|Traceback|There is no (agent|subcommand)", ran.stderr), (words, ran.stderr)
            assert not is_loop or "--resume" in words or "Spent: " in ran.stdout, (words, ran.stdout, ran.stderr)


EXAMPLES = [(page.stem, text) for page in PAGES if ROOT / "docs" in page.parents for text in blocks(page, "toml")]


@pytest.mark.parametrize(("page", "text"), EXAMPLES, ids=[page for page, _ in EXAMPLES])
def test_its_toml_loads(page, text, workspace):
    named = re.match(r"# (themes/\S+\.toml)", text)
    if text.startswith("# .sentinel.toml"):
        write_files(workspace.root, {".sentinel.toml": text})
    else:
        write_files(workspace.config, {named[1] if named else TOML_FILES.get(page, "config.toml"): text})
    monitor = session_monitor(workspace, Options())
    assert not monitor.problems()
    if page == "ledger":
        assert monitor.ledgers[1].contents().rules
    if named:
        assert Path(named[1]).stem in read_palettes(workspace.config / "themes")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert {*ROOT.glob("docs/**/*.md")} - listed == {index}
