"""Prints results as the Markdown tables of docs/figures.md."""


def print_table(heads, rows):
    """Each row is printed as it comes, so a benchmark that is stopped still shows what it had."""
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    """A measurement gets three digits."""
    if not isinstance(value, float):
        return str(value)
    decimals = sum(abs(value) < bound for bound in (10, 100))
    return f"{value:,.{decimals}f}"
