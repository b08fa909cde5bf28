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
    clear_command = "/new"

    def wait_for_rest(self):
        """An agent may work between turns, as when a sub-agent reports."""
        self.wait_until(lambda: "esc to interrupt" not in self.text, "the agent to rest")

    def submit(self, text):
        self.type(f"\x1b[200~{text}\x1b[201~")
        self.wait_for(text[-20:])
        time.sleep(KEY_GAP)
        self.press("enter")

    def wait_for_card(self, card):
        """Waits for its subject and Sentinel's reason, however they are wrapped and framed."""
        for part in (card.subject, *card.why[:1]):
            self.wait_until(lambda part=part: _letters(part) in _letters(self.text), repr(part))

    def choose(self, card, value, text=""):
        """Answers the card that is on the agent's own prompt."""
        self.select(card.label_of(value))
        if text:
            self.submit(text)

    def choose_before_launch(self, card, value):
        """Sentinel asks by itself while the agent has no screen yet."""
        number = self.wait_for(re.compile(rf"(\d+) +{re.escape(card.label_of(value))}"))[1]
        self.wait_for("then Enter")
        self.type(f"{number}\r")

    def dismiss(self):
        self.press("escape")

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

    def run_own_command(self, command):
        """Has the agent run a shell command for the person."""
        self.type("!")
        time.sleep(KEY_GAP)
        self.submit(command)

    def clear_conversation(self, last_reply):
        self.wait_for(last_reply)
        self.submit(self.clear_command)
        self.wait_until(lambda: last_reply not in self.text and self.ready in self.text, "a new conversation")

    def loosen_permissions(self):
        """Goes through the agent's own modes that ask less, and yields in each."""
        yield from ()

    def quit(self):
        self.submit(self.quit_command)
        return self.wait_for_exit()

    def _move_down(self):
        def selected_rows():
            return re.findall(rf"{self.pointer}.*", self.text)

        before = selected_rows()
        self.press("down")
        self.wait_until(lambda: selected_rows() != before, "the selection to move")


def _letters(text):
    return re.sub(r"[\W_]", "", text)
