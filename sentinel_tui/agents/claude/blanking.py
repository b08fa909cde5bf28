"""Blanks secrets in all that Claude Code adds to its conversation.

An ordinary hook can rewrite only the result of a call that succeeded. The plugin also gets failures, reports from the
background, and the files that Claude Code attaches by itself.
"""

import re

from sentinel_tui.agents.protocol import Host

_CUT = r"\S{0,200}(\s+\.\.\. \[\d+ characters truncated\] \.\.\.\s+)\S{0,200}"
"""Where Claude Code shortened a failure's output. A word on either side may be part of a secret."""


class Blanking:
    """Answers the plugin's requests to blank text."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.is_loaded = False
        """The plugin has been heard from. Claude Code loads none in safe mode, or with hooks switched off."""

    async def blank(self, texts: list[str]) -> list[str]:
        self.is_loaded = True
        return [self._shown(text) for text in texts]

    def _shown(self, text: str) -> str:
        text = self._host.redact(text)
        if "characters truncated]" in text:
            return re.sub(_CUT, r"\1", text)
        return text
