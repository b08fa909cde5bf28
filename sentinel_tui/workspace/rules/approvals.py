"""Stores what a person approves: the rules, without their secrets, and the text of each script."""

from collections.abc import Iterable

from msgspec import structs

from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.files import write_atomically
from sentinel_tui.shell.types import Definition
from sentinel_tui.workspace.workspace import Workspace

MAX_SHOWN = 2_000


class ApprovalStore:
    """Turns an "always" answer into ledger rules that hold no secret."""

    def __init__(self, workspace: Workspace, monitor: Monitor) -> None:
        self.monitor = monitor
        self._scripts = workspace.state / "scripts"
        self._redactor = Redactor(workspace.environment)
        self._approved_digests: set[str] = set()

    def offer(self, verdict: Verdict) -> list[Rule]:
        """What "always" would store. Nothing, where the call destroys or the ledger cannot be written."""
        if verdict.grade == "destroy" or self.monitor.ledgers[0].contents().problem:
            return []
        return [self.sealed(rule) for rule in verdict.rules]

    def always(self, principal: str, verdict: Verdict, source: str) -> list[Rule]:
        self.keep_scripts(verdict.requirements)
        requirements = tuple(
            structs.replace(requirement, rule=self.sealed(requirement.rule))
            for requirement in verdict.requirements
            if requirement.rule
        )
        return self.monitor.remember(principal, structs.replace(verdict, requirements=requirements), self.shown(source))

    def sealed(self, rule: Rule) -> Rule:
        """An allow rule that holds a secret, or a very long text, matches by its fingerprint instead."""
        target, by = self.shown(rule.target), self.shown(rule.by)
        if rule.action != "allow" or (target, by) == (rule.target, rule.by):
            return rule
        return structs.replace(rule, target=target, by=by, sealed=rule.fingerprint)

    def shown(self, text: str) -> str:
        """The text without secrets, and shortened. Blanking too much is harmless: a sealed rule still matches."""
        # Twice what is kept, so that a secret across the cut is still seen whole.
        start = text[: 2 * MAX_SHOWN].encode(errors="replace").decode()
        start = self._redactor.widely(start)
        if len(text) <= MAX_SHOWN:
            return start
        return f"{start[:MAX_SHOWN]}… ({len(text):,} characters)"

    def keep_scripts(self, requirements: Iterable[Requirement]) -> None:
        try:
            for definition in (requirement.definition for requirement in requirements if requirement.definition):
                self._scripts.mkdir(mode=0o700, parents=True, exist_ok=True)
                text = definition.text.encode(errors="backslashreplace")
                write_atomically(self._scripts / definition.digest, text, durable=False)
        except OSError as error:
            raise LedgerError(f"Cannot keep the script's text in {self._scripts}: {error.strerror}.") from error

    def note_approved(self, requirements: Iterable[Requirement]) -> None:
        self._approved_digests.update(each.definition.digest for each in requirements if each.definition)

    def knows(self, definition: Definition) -> bool:
        """Whether the person has approved this very text, in this session or for good."""
        return definition.digest in self._approved_digests or self.approved_text(definition.digest) is not None

    def approved_text(self, digest: str) -> str | None:
        """A script's text as it was approved, if stored. The digest is checked, since people edit the ledger."""
        try:
            if not digest.isalnum():
                return None
            return (self._scripts / digest).read_bytes().decode(errors="replace")
        except OSError:
            return None
