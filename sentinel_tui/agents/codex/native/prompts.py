"""Shows cards in the form that Codex's screen has for an MCP server's questions. It works between turns too."""

import shutil
import time
from unicodedata import east_asian_width
from uuid import uuid4

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.native.screen_link import ScreenLink
from sentinel_tui.agents.native import ARMING_SECONDS, PlainCard, Reply

_MARGIN_COLUMNS = 6
_FRAME_ROWS = 13
_FEWEST_ROWS = 3
_HOW_TO_ANSWER = "Sentinel: type an answer, such as 1y, then Enter"


def pages(text: str, columns: int, rows: int) -> list[str]:
    """The form cuts off what does not fit, and cannot scroll."""
    lines = [part for line in text.expandtabs(4).split("\n") for part in _wrapped(line, columns)]
    return ["\n".join(lines[start : start + rows]) for start in range(0, len(lines), rows)]


def _wrapped(line: str, columns: int) -> list[str]:
    parts, part = [], ""
    for character in line:
        if _width(part + character) > columns:
            end = part.rfind(" ") + 1
            if not part[:end].strip():
                end = len(part)
            parts.append(part[:end])
            part = part[end:]
        part += character
    return [*parts, part]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(character) in ("W", "F") else 1 for character in text)


async def show_card(screen: ScreenLink, thread_id: str, card: PlainCard) -> Reply | None:
    """The answers come with the last page, so that nothing is allowed unseen. None if the screen refuses the form.

    The form opens under the hands of someone who may be typing a message. A list would take any digit of it for an
    answer, so the answer is a line of text, and one that no message is likely to end with.
    """
    options = {f"{number}y": option for number, option in enumerate(card.options, 1)}
    size = shutil.get_terminal_size()
    columns = max(20, size.columns - _MARGIN_COLUMNS)
    answers = [part for key, option in options.items() for part in _wrapped(f"{key}  {option.label}", columns)]
    rows = max(_FEWEST_ROWS, size.lines - _FRAME_ROWS - len(answers))
    *earlier, last = pages(f"{card.title}\n\n{card.text}".strip(), columns, rows)
    try:
        while True:
            for number, page in enumerate(earlier, 1):
                more = {"oneOf": [{"const": "more", "title": f"Read on (page {number} of {len(earlier) + 1})"}]}
                if await _ask(screen, thread_id, page, more) is None:
                    return Reply(card.dismissal)
            opened_at = time.monotonic()
            typed = await _ask(screen, thread_id, "\n".join([last, "", *answers]), {"title": _HOW_TO_ANSWER})
            if typed is None:
                return Reply(card.dismissal)
            option = options.get(typed.strip().lower())
            if not option or time.monotonic() - opened_at < ARMING_SECONDS:
                continue
            if not option.takes_text:
                return Reply(option.value)
            # Closing this goes back to the card.
            if text := await _ask(screen, thread_id, option.label, {}):
                return Reply(option.value, text)
    except _NotShown:
        return None


class _NotShown(Exception):
    """The screen answered with an error."""


async def _ask(screen: ScreenLink, thread_id: str, text: str, field: Message) -> str | None:
    """None if the person closed the form."""
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "title": "Sentinel", **field}},
        "required": ["answer"],
    }
    form = {"threadId": thread_id, "serverName": "Sentinel", "mode": "form", "message": text, "requestedSchema": schema}
    reply = await screen.ask({"id": uuid4().hex, "method": "mcpServer/elicitation/request", "params": form})
    match reply:
        case {"result": {"action": "accept", "content": {"answer": str(answer)}}}:
            return answer
        case {"result": _}:
            return None
    raise _NotShown
