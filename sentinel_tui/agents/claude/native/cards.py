"""Fits a card into Claude Code's question dialog, which holds a short text and four options."""

import math
import shutil
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import cycle

from sentinel_tui.agents.claude.native.screen import Dismissed
from sentinel_tui.agents.native import ARMING_SECONDS, MARGIN, Option, PlainCard, Reply

Ask = Callable[[str, Sequence[str]], Awaitable[str]]

MAX_TEXT = 900
"""Claude Code takes 2,000 UTF-16 units, and a character can need two."""
MAX_OPTIONS = 4
NO_PLACE = 2
DIALOG_ROWS = 14
"""What the dialog needs besides a page of text."""
DIALOG_COLUMNS = 6
MIN_ROWS = 6
MORE = "More answers"
NEXT_PAGE = "Read on"
LAST_PAGE = "Skip to the last page"
FIRST_PAGE = "Read it again"
BACK = "Back"
CLOSE = "Close the card"


async def reply_to(card: PlainCard, ask: Ask) -> Reply:
    """Asks until the person has chosen one of the card's answers, or closed it."""
    columns, rows = shutil.get_terminal_size()
    pages = pages_of(card, max(columns - DIALOG_COLUMNS, 1), max(rows - DIALOG_ROWS, MIN_ROWS))
    labels = _labels(card)
    if len(pages) > 1:
        labels.append(FIRST_PAGE)
    with suppress(Dismissed):
        while True:
            await _read(pages[:-1], ask)
            choice = await _choose_when_armed(pages[-1], labels, ask)
            if choice != FIRST_PAGE and (reply := await _reply(card.options, choice, ask)):
                return reply
    return Reply(card.dismissal)


def pages_of(card: PlainCard, columns: int, rows: int) -> list[str]:
    """All of the card's text, each page under the title."""
    pages = [""]
    used = 0
    for line in card.text.expandtabs(4).splitlines():
        for piece in _pieces(line, min(columns * rows, MAX_TEXT)):
            height = math.ceil(len(piece) / columns) or 1
            if used and (used + height > rows or len(pages[-1]) + len(piece) > MAX_TEXT):
                pages.append("")
                used = 0
            pages[-1] += f"\n{piece}"
            used += height
    title = card.title[:80]
    if len(pages) == 1:
        return [f"{title}\n{pages[0]}"]
    return [f"{title} (page {number} of {len(pages)})\n{page}" for number, page in enumerate(pages, 1)]


def _pieces(line: str, size: int) -> list[str]:
    """Each keeps the line's margin, so that an agent's words cannot pass for Sentinel's on the next page."""
    margin = MARGIN if line.startswith(MARGIN) else ""
    text, step = line.removeprefix(margin), size - len(margin)
    return [margin + text[start : start + step] for start in range(0, len(text) or 1, step)]


def _labels(card: PlainCard) -> list[str]:
    """The no is third at the latest: that is its key in Claude Code's own prompts, and it stays in sight."""
    labels = [option.label for option in card.options]
    for place, option in enumerate(card.options):
        if option.value == card.dismissal and not option.takes_text:
            labels.insert(min(place, NO_PLACE), labels.pop(place))
    return labels


async def _read(pages: Sequence[str], ask: Ask) -> None:
    for page in pages:
        if await ask(page, (NEXT_PAGE, LAST_PAGE)) != NEXT_PAGE:
            return


async def _choose_when_armed(text: str, labels: Sequence[str], ask: Ask) -> str:
    """The dialog opens with the yes selected, so a stray Enter would allow the call."""
    while True:
        opened_at = time.monotonic()
        choice = await _choose(text, labels, ask)
        if choice not in labels or time.monotonic() - opened_at >= ARMING_SECONDS:
            return choice


async def _choose(text: str, labels: Sequence[str], ask: Ask) -> str:
    if len(labels) == 1:
        # The dialog needs two options.
        choice = await ask(text, [*labels, CLOSE])
        if choice == CLOSE:
            raise Dismissed
        return choice
    if len(labels) <= MAX_OPTIONS:
        return await ask(text, labels)
    groups = cycle(labels[start : start + MAX_OPTIONS - 1] for start in range(0, len(labels), MAX_OPTIONS - 1))
    choice = MORE
    while choice == MORE:
        choice = await ask(text, [*next(groups), MORE])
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
    text = await _choose(f"{chosen.label}\n\nWrite it in the last row.", [BACK], ask)
    return None if text == BACK else Reply(chosen.value, text)
