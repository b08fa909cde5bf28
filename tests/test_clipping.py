import random
import re

import pytest

from sentinel_tui.clipping import Clipped, clipped, start_of


@pytest.mark.parametrize("separator", ["\n", " ", '","'])
def test_a_cut_never_halves_a_word_and_counts_what_it_drops(separator):
    chance = random.Random(1)
    for _ in range(200):
        words = [f"K{chance.randbytes(chance.randint(4, 30)).hex()}Z" for _ in range(120)]
        text, keep = separator.join(words), chance.randint(300, 2000)
        head, count, tail = re.split(r"\n\[([\d,]+) characters left out\]\n", clipped(text, keep))
        assert text.startswith(head) and text.endswith(tail)
        assert 0 < len(head) + len(tail) == len(text) - int(count.replace(",", "")) <= keep
        assert set(re.findall(r"\w+", f"{head} {tail}")) <= set(words)


def test_pieces_give_what_the_whole_gives():
    text, pieces = "".join(f"line {number}\n" for number in range(5000)), Clipped(1000)
    for start in range(0, len(text), 77):
        pieces.add(text[start : start + 77])
    assert str(pieces) == clipped(text, 1000)


def test_the_start_of_a_text_ends_with_a_whole_word():
    text = "curl -u me:secret https://example.com"
    starts = {start_of(text, keep) for keep in range(4, len(text) + 1)}
    assert {each.strip() for each in starts} == {"curl", "curl -u", "curl -u me:secret", text}
    assert start_of("unbroken", 2) == "un"
