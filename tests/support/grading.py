"""The live monitor on a real repository, for tests that grade commands. Nothing here runs one."""

from pathlib import Path

from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.programs import ProgramCatalog
from tests.support.repo import make_repo

CATALOG = ProgramCatalog()
STRICTNESS = {"allow": 0, "ask": 1, "refuse": 2}


def make_locations(folder):
    """The sample project with an untracked `.env`, and `out`, a link to a folder outside. Only `temp` is scratch."""
    folder = folder.resolve()
    root = make_repo(folder / "repo")
    for name in ("home", "outside", "temp"):
        (folder / name).mkdir(exist_ok=True)
    (root / ".env").write_text("KEY=1\n")
    (root / "out").symlink_to(folder / "outside")
    own = str(folder / "home/.local/share/sentinel")
    return Locations(str(root), str(root), str(folder / "home"), (str(folder / "temp"),), (own,))


class Grading:
    """One session, with an empty ledger unless it is given one."""

    def __init__(self, locations, ledger=None):
        self.locations = locations
        self.monitor = Monitor(locations, [ledger or Ledger(None)], CATALOG)
        self.context = Context()

    def verdict(self, command, cwd=""):
        """The monitor turns a crash into a refusal, which must not pass for a strict verdict."""
        verdict = self.monitor.judge(ToolCall("1", MAIN, "bash", command, (Exec(command),), cwd), self.context)
        assert "could not judge" not in verdict.reason, (command[:500], verdict.reason)
        return verdict

    def outcome(self, command):
        return self.verdict(command).outcome

    def always(self, *commands):
        """Answers "always" to each, and opens its gates."""
        for command in commands:
            verdict = self.verdict(command)
            self.monitor.open_gates(verdict)
            self.monitor.remember(MAIN, verdict, command)
        return self


def write_files(locations, files):
    for name, text in files.items():
        path = Path(locations.root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
