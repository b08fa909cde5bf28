"""One rule of a ledger."""

from datetime import datetime
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from sentinel_tui.shell.keys import shape_key

RuleKind = Literal["shape", "exact", "command", "list", "read", "write", "secret", "opening", "contained", "host"]
Action = Literal["allow", "ask", "deny"]

_PHRASES: dict[RuleKind, str] = {
    "shape": "{}",
    "exact": "exactly this text: {}",
    "command": "commands that start with {}",
    "list": "listing {}",
    "read": "reading {}",
    "write": "writing {}",
    "secret": "reading the secret {}",
    "opening": "{}",
    "contained": "any code that stays in the sandbox",
    "host": "reaching {}",
}


class Rule(Struct, frozen=True):
    """Allows, asks about or denies a shape, an exact text, a path, a host or a way past the sandbox."""

    kind: RuleKind
    target: str
    action: Action = "allow"
    by: str = ""
    """The shape that may read a secret, or that the sandbox opens for."""
    script: str = ""
    """The hash of the script's definition when it was approved."""
    added: datetime | None = None
    source: str = ""
    """The command that it was added for."""
    sealed: str = ""
    """The fingerprint of the true rule, where `target` and `by` are only what may be shown of it."""
    file: str = ""
    """The repository's settings file that holds it, if it is in no ledger."""

    @property
    def key(self) -> tuple[str, ...]:
        """Rules with the same key say the same thing."""
        if self.sealed:
            return (self.sealed,)
        if self.kind in ("exact", "command"):
            target = self.target
        elif self.kind == "shape":
            target = shape_key(self.target).strip()
        else:
            target = self.target.strip().rstrip("/") or "/"
        return self.action, self.kind, target, self.by

    @property
    def fingerprint(self) -> str:
        return self.sealed or sha256("\0".join(self.key).encode(errors="surrogatepass")).hexdigest()

    @property
    def place(self) -> str:
        """Words to follow "a deny rule"."""
        return f" in {self.file}" if self.file else ""

    def describe(self) -> str:
        by = shown_holder(self.by)
        if self.kind == "opening":
            return f"running {by} {self.target}"
        if (self.kind, self.target) == ("write", "."):
            target = "the whole tree"
        else:
            target = self.target
        if by:
            return _PHRASES[self.kind].format(target) + f" by {by}"
        return _PHRASES[self.kind].format(target)


CONTAINED = Rule("contained", "anything")


def shown_holder(shape: str) -> str:
    """Inline code is too long to repeat, and its quoting is hard to read."""
    if "'\"'" in shape or "\n" in shape:
        return "that exact command"
    return shape
