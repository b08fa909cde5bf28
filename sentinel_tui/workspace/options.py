"""Reads the value of each option from what a person types. Each reader raises ValueError with the reason."""

import re
from decimal import Decimal, InvalidOperation
from urllib.parse import urlsplit

MIN_BUDGET = Decimal("0.000001")
MAX_DOLLARS = 1_000_000
MAX_SECONDS = 366 * 24 * 3600


def _amount(text: str) -> Decimal:
    try:
        amount = Decimal(text.strip().removeprefix("$"))
        if 0 <= amount <= MAX_DOLLARS:
            return amount
    except InvalidOperation:
        pass
    raise ValueError(f"{text!r} is not an amount in dollars, such as 2.50, up to {MAX_DOLLARS:,}")


def read_budget(text: str) -> Decimal:
    amount = _amount(text)
    if amount >= MIN_BUDGET:
        return amount
    raise ValueError(f"a budget must be more than 0 (at least {MIN_BUDGET})")


def read_price(text: str) -> tuple[Decimal, ...]:
    if not 1 <= text.count(",") <= 3:
        raise ValueError(f"{text!r} is not two prices, such as 3,15, or four with the cache's, such as 3,15,0.3,3.75")
    return tuple(map(_amount, text.split(",")))


def read_count(text: str) -> int:
    if text.isascii() and text.isdigit() and 0 < int(text) < 10**15:
        return int(text)
    raise ValueError(f"{text!r} is not a whole number above 0")


def read_duration(text: str) -> int:
    """In seconds. A bare number is refused, since people mean minutes by it as often as seconds."""
    found = re.fullmatch(r"(?:(\d{1,9})h)? ?(?:(\d{1,9})m)? ?(?:(\d{1,9})s)?", text.strip().lower())
    if found:
        hours, minutes, seconds = (int(part or 0) for part in found.groups())
        total = hours * 3600 + minutes * 60 + seconds
        if 0 < total <= MAX_SECONDS:
            return total
    raise ValueError(f"{text!r} is not a time above 0 and up to a year, such as 45s, 90m or 1h30m")


def read_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{text!r} is not a URL, such as http://localhost:8080/v1")
    if parts.username:
        raise ValueError("the URL is stored with the session, so put the key in SENTINEL_API_KEY instead")
    return text
