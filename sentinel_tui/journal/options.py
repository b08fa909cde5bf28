"""What a session is started with, as the journal stores it."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

from sentinel_tui.sandbox.backend_names import BackendName


class Options(Struct, frozen=True, omit_defaults=True):
    """None means "not given": a resumed session then keeps what it had, and a new one takes the default."""

    agent: str | None = None
    model: str | None = None
    base_url: str | None = None
    budget: Decimal | None = None
    token_limit: int | None = None
    price: tuple[Decimal, ...] | None = None
    """Dollars for a million tokens: input, output, and perhaps cache reads and cache writes."""
    team: bool | None = None
    sandbox: bool | None = None
    write: tuple[str, ...] | None = None
    exec: tuple[str, ...] | None = None
    """With either of these the ceiling is stated, and no preflight runs."""
    until: str | None = None
    """A loop's check."""
    check_timeout: int | None = None
    open_gates: tuple[str, ...] | None = None
    """Paths at and under which a loop's gates are open. Stored relative to the tree."""
    loop: bool | None = None
    turn_limit: int | None = None
    time_limit: int | None = None
    """Seconds of work."""
    daily_budget: Decimal | None = None
    ask: Literal["irreversible", "new"] | None = None
    worktree: bool | None = None
    """Asks for a new worktree. A session clears it, since it then has its tree."""
    effort: str | None = None
    sandbox_backend: BackendName | None = None
    first_commit: str | None = None
    """The session sets it. A dependency is new if that commit did not declare it."""
