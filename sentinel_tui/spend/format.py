"""Money and time, as people read them."""

from decimal import Decimal

MIN_SHOWN = Decimal("0.0001")


def dollars(amount: Decimal) -> str:
    if 0 < amount < MIN_SHOWN:
        return f"<${MIN_SHOWN}"
    if amount == round(amount, 2) or amount >= 1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"
