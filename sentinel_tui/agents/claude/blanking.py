"""Blanks secrets in all that Claude Code adds to its conversation.

An ordinary hook can rewrite only the result of a call that succeeded. The plugin also gets failures, reports from the
background, and the files that Claude Code attaches by itself.
"""

from sentinel_tui.agents.cuts import CLAUDE_CUTS
from sentinel_tui.agents.protocol import Host


class Blanking:
    """Answers the plugin's requests to blank text."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.is_loaded = False
        """The plugin has been heard from. Claude Code loads none in safe mode, or with hooks switched off."""

    async def blank(self, texts: list[str]) -> list[str]:
        self.is_loaded = True
        return [CLAUDE_CUTS.blanked(text, self._host.redact) for text in texts]
