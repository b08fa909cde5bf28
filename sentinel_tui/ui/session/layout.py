"""The sizes of the session screen's areas, which the first frame needs too."""

INVITATION = "What should the agent do?"
SIDE_BAR_COLUMNS = 38
SIDE_BAR_FROM_COLUMNS = 110
WIDEST_CONVERSATION = 140


def has_room_for_side_bar(width: int) -> bool:
    return width >= SIDE_BAR_FROM_COLUMNS


def conversation_columns(width: int, *, has_side_bar: bool) -> tuple[int, int]:
    """Its margin on each side, and its width."""
    if has_side_bar:
        width -= SIDE_BAR_COLUMNS
    margin = max(width - WIDEST_CONVERSATION, 0) // 2
    return margin, width - 2 * margin
