"""An agent's own screen on a real pseudo-terminal, and the keys that a person presses there."""

import re
import time

from tests.support.terminal import Terminal

KEY_GAP = 0.1
"""Seconds. An agent takes keys that come together for one paste."""


class Screen(Terminal):
    """The rig of each agent that has a native adapter names a subclass as its `screen`."""

    ready = ""
    """On the screen once the agent takes a prompt."""
    pointer = ""
    """Stands before the selected row of a list."""
    quit_command = "/quit"

    def submit(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")
        self.wait_for(text[-20:])
        time.sleep(KEY_GAP)
        self.press("enter")

    def choose(self, card, value, text=""):
        """Waits for the card, and answers it in the agent's own prompt."""
        self.select(card.label_of(value))
        if text:
            self.submit(text)

    def select(self, label):
        """Moves down a list to the row that starts with `label`, and takes it."""
        row = rf" *(\d+\. )?{re.escape(label)}"
        self.wait_for(re.compile(rf"^[ {self.pointer}]*{row}", re.MULTILINE | re.IGNORECASE))
        selected = re.compile(self.pointer + row, re.IGNORECASE)
        while not selected.search(self.text):
            self._move_down()
        self.press("enter")
        time.sleep(KEY_GAP)

    def interrupt(self):
        self.press("escape")

    def quit(self):
        self.submit(self.quit_command)
        return self.wait_for_exit()

    def _move_down(self):
        def selected_rows():
            return re.findall(rf"{self.pointer}.*", self.text)

        before = selected_rows()
        self.press("down")
        self.wait_until(lambda: selected_rows() != before, "the selection to move")
