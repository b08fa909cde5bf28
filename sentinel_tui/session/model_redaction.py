"""Blanks, in what a model is about to read, the exact values of live secrets that nobody granted."""

import threading
from collections.abc import Collection, Iterable

from sentinel_tui.journal.redaction import blanked
from sentinel_tui.repo.live_secrets import LiveSecrets
from sentinel_tui.repo.secret_values import spans_of


class ModelRedaction:
    """A grant lasts as long as its call. A value that the call printed stays visible, since the model has it.

    `learn`, `note_shown` and `redact` look at the disk, and may be called from any thread.
    """

    def __init__(self, secrets: LiveSecrets, *, is_on: bool = True) -> None:
        self._secrets = secrets
        self._is_on = is_on
        """Off only in the experiment's baselines, which have none of Sentinel's defences."""
        self._refreshing = threading.Lock()
        """Held while the secrets' sources are read or changed."""
        self._granted: dict[str, Collection[str]] = {}
        self._shown: frozenset[str] = frozenset()

    def learn(self, paths: Iterable[str]) -> None:
        """Reads the secrets among the paths and in the tree, before a call can move one."""
        with self._refreshing:
            self._secrets.learn(paths)
            self._secrets.refresh()

    def begin(self, call_id: str, granted: Collection[str]) -> None:
        """`granted` are the paths and `$NAME`s that the call may read."""
        self._granted[call_id] = granted

    def note_shown(self, granted: Collection[str], output: str) -> None:
        with self._refreshing:
            self._secrets.refresh()
            self._shown |= {value for value in self._secrets.values_of(granted) if value in output}

    def end(self, call_id: str) -> None:
        self._granted.pop(call_id, None)

    def redact(self, output: str) -> str:
        with self._refreshing:
            self._secrets.refresh()
        return blanked(output, spans_of(self._hidden(), output))

    def stream(self) -> "Stream":
        return Stream(self._hidden())

    def _hidden(self) -> frozenset[str]:
        if not self._is_on:
            return frozenset()
        hidden = self._secrets.ever_seen - self._shown
        granted = [source for sources in list(self._granted.values()) for source in sources]
        if not granted:
            return hidden
        with self._refreshing:
            return hidden - self._secrets.values_of(granted)


class Stream:
    """Blanks output that comes in pieces. An end that may be the start of a value waits for the next piece."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = list(values)
        self._waiting = ""

    def __call__(self, piece: str, is_last: bool) -> str:
        text = self._waiting + piece
        spans = spans_of(self._values, text)
        cut = len(text)
        if not is_last:
            cut = min((_start_of_unfinished(value, text) for value in self._values), default=cut)
            cut = next((start for start, end in spans if start < cut < end), cut)
        self._waiting = text[cut:]
        return blanked(text[:cut], [(start, end) for start, end in spans if end <= cut])


def _start_of_unfinished(value: str, text: str) -> int:
    start = text.find(value[0], max(len(text) - len(value), 0))
    while start >= 0 and not value.startswith(text[start:]):
        start = text.find(value[0], start + 1)
    if start >= 0:
        return start
    return len(text)
