"""Where a session's parts stand, which the first frame must know too."""

INVITATION = "What should the agent do?"
SIDE_BAR_COLUMNS = 38
SIDE_BAR_FROM_COLUMNS = 110
WIDEST_CONVERSATION = 140


def has_room_for_side_bar(width: int) -> bool:
    return width >= SIDE_BAR_FROM_COLUMNS


def conversation_columns(width: int, *, has_side_bar: bool) -> tuple[int, int]:
    """Its margin on each side, and its width."""
    room = width - SIDE_BAR_COLUMNS * has_side_bar
    margin = max(room - WIDEST_CONVERSATION, 0) // 2
    return margin, room - 2 * margin
