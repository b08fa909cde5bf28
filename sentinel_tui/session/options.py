"""What a session is started with."""

from decimal import Decimal

from msgspec import Struct


class Options(Struct, frozen=True, omit_defaults=True):
    """None means "not given": a resumed session then keeps what it had, and a new one takes the default."""

    agent: str | None = None
    model: str | None = None
    base_url: str | None = None
    budget: Decimal | None = None
    token_limit: int | None = None
    price: tuple[Decimal, Decimal] | None = None
    """Dollars for a million input tokens and a million output tokens."""
