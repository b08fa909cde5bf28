import shlex
import subprocess

import pytest

from sentinel_tui.cards.rule_text import in_words, with_plain_quotes


def test_inline_code_is_shown_as_it_was_typed():
    typed = """python -c "print('a', 'b')" 'c d'"""
    assert in_words(shlex.join(shlex.split(typed))) == typed


@pytest.mark.parametrize("word", ["'", "it's $HOME", "'a' \"b\" `c` \\", "''\n'", "no quote"])
def test_the_shell_reads_the_shown_word_as_the_stored_one(word):
    shown = with_plain_quotes(f"printf %s {shlex.quote(word)}")
    assert "'\"'\"'" not in shown
    assert subprocess.check_output(["sh", "-c", shown], text=True) == word
