"""Which answers leave work for a resumed loop to do."""

from sentinel_tui.journal.events import Prompted, Unparked
from sentinel_tui.loop.progress import LoopProgress


def test_any_answer_since_the_last_prompt_calls_for_another_round():
    progress = LoopProgress()
    seen = []
    for event in (
        Unparked("a", "reject", ""),
        Unparked("b", "once", ""),
        Prompted(2, "Go on."),
        Unparked("c", "reject", "Use a view"),
    ):
        progress.hear(event)
        seen.append(progress.has_answer_to_act_on)
    assert seen == [True, True, False, True]
