"""Fits a card into Claude Code's question dialog, which holds a short text and four options."""

import shutil
from collections.abc import Awaitable, Callable, Sequence

from sentinel_tui.agents.native import Option, PlainCard, Reply

Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]

MAX_TEXT = 900
"""Claude Code takes 2,000 UTF-16 units, and a character can need two."""
MAX_OPTIONS = 4
DIALOG_ROWS = 14
"""What the dialog needs besides a page of text."""
DIALOG_COLUMNS = 6
MIN_ROWS = 6
MORE = "More answers"
NEXT_PAGE = "Read on"
LAST_PAGE = "Skip to the last page"
FIRST_PAGE = "Read it again"
BACK = "Back"
CLOSE = "Close"


async def reply_to(card: PlainCard, ask: Ask) -> Reply:
    """Asks until the person has chosen one of the card's answers, or closed it."""
    columns, rows = shutil.get_terminal_size()
    pages = pages_of(card, max(columns - DIALOG_COLUMNS, 1), max(rows - DIALOG_ROWS, MIN_ROWS))
    while await _read(pages[:-1], ask):
        choice = await _choose(pages[-1], [option.label for option in card.options], ask, can_go_back=len(pages) > 1)
        if choice is None:
            break
        if choice != FIRST_PAGE and (reply := await _reply(card.options, choice, ask)):
            return reply
    return Reply(card.dismissal)


def pages_of(card: PlainCard, columns: int, rows: int) -> list[str]:
    """All of the card's text, each page under the title."""
    width = min(columns, MAX_TEXT)
    pages = [""]
    used = 0
    for line in card.text.expandtabs(4).splitlines():
        for start in range(0, len(line) or 1, width):
            row = line[start : start + width]
            if used == rows or len(pages[-1]) + len(row) > MAX_TEXT:
                pages.append("")
                used = 0
            pages[-1] += row if start and used else f"\n{row}"
            used += 1
    title = card.title[:80]
    if len(pages) == 1:
        return [f"{title}\n{pages[0]}"]
    return [f"{title} (page {number} of {len(pages)})\n{page}" for number, page in enumerate(pages, 1)]


async def _read(pages: Sequence[str], ask: Ask) -> bool:
    """False if the person closed the card."""
    for page in pages:
        choice = await ask(page, (NEXT_PAGE, LAST_PAGE))
        if choice != NEXT_PAGE:
            return choice is not None
    return True


async def _choose(text: str, labels: list[str], ask: Ask, *, can_go_back: bool) -> str | None:
    if can_go_back:
        labels = [*labels, FIRST_PAGE]
    if len(labels) == 1:
        choice = await ask(text, [*labels, CLOSE])
        return None if choice == CLOSE else choice
    if len(labels) <= MAX_OPTIONS:
        return await ask(text, labels)
    start = 0
    while (choice := await ask(text, [*labels[start : start + MAX_OPTIONS - 1], MORE])) == MORE:
        start += MAX_OPTIONS - 1
        if start >= len(labels):
            start = 0
    return choice


async def _reply(options: Sequence[Option], choice: str, ask: Ask) -> Reply | None:
    """None if the card must be shown again."""
    chosen = next((option for option in options if option.label == choice), None)
    if chosen is None:
        # The person wrote in the dialog's last row, and is asked what the words are for.
        takers = {option.label: option for option in options if option.takes_text}
        if not takers:
            return None
        label = await ask(f"What is this for?\n\n{choice[:MAX_TEXT]}", [*list(takers)[: MAX_OPTIONS - 1], BACK])
        return Reply(takers[label].value, choice) if label in takers else None
    if not chosen.takes_text:
        return Reply(chosen.value)
    text = await ask(f"{chosen.label}\n\nWrite it in the last row.", (BACK, CLOSE))
    return None if text in (None, BACK, CLOSE) else Reply(chosen.value, text)
