"""What plugin.js says of a model request: before it is sent, and once it has ended."""

import re
from urllib.parse import unquote

from msgspec import Struct

from sentinel_tui.spend.usage import Usage

INSTRUCTION_BYTES_PER_TOKEN = 2
"""Instructions and tools' descriptions are prose, which takes three or four."""
SEARCH_RESULT_TOKENS = 50_000
"""An allowance for what the provider's own web search adds to a prompt."""


def agent_mark(agent: str) -> str:
    """Goes in a sub-agent's first message, so that the plugin can tell whose a request is."""
    return f"[Sentinel agent {agent}]"


def plain_name(model: str) -> str:
    """Without a context-size mark such as `[1m]`."""
    return model.partition("[")[0]


class Outgoing(Struct, frozen=True):
    """A request that waits to be sent."""

    number: int
    began: float
    """In milliseconds since 1970."""
    hostname: str
    path: str
    model: str
    region: str
    agent: str
    """Empty for the main agent, and for a side request such as a fetched page's summary."""
    system_bytes: int
    tool_bytes: int
    message_bytes: int
    has_tools: bool
    searches: bool
    max_tokens: int
    is_too_large_to_cap: bool

    @property
    def model_id(self) -> str:
        """Bedrock and Vertex have it in the path."""
        in_path = re.search(r"/models?/(.+?)(/invoke[\w-]*|:\w*[rR]awPredict)$", self.path)
        if in_path:
            return unquote(in_path[1])
        return self.model

    @property
    def region_name(self) -> str:
        """As `Extras.region` has it."""
        found = (
            re.search(r"/locations/([\w-]+)/", self.path)
            or re.search(r"(?:^|/)([a-z-]+)\.anthropic\.", self.model_id)
            or re.search(r"^bedrock[\w-]*\.([a-z0-9-]+)\.", self.hostname)
        )
        if found:
            return found[1]
        return self.region

    @property
    def size(self) -> int:
        """The most tokens that its prompt can take."""
        size = (self.system_bytes + self.tool_bytes) // INSTRUCTION_BYTES_PER_TOKEN + self.message_bytes
        if self.searches:
            return size + SEARCH_RESULT_TOKENS
        return size

    @property
    def conversation(self) -> tuple[str, str, int]:
        """The same for requests that follow one another. Each side request stands alone."""
        if self.has_tools:
            return self.agent, self.model_id, self.tool_bytes
        return "side request", self.model_id, self.number


class Record(Struct, frozen=True):
    """Claude Code's own record of a request that got a reply, or a part of one."""

    began: float
    agent: str
    model: str
    is_whole: bool
    input: int
    output: int
    cache_read: int
    cache_creation: int
    cache_creation_1h: int

    @property
    def usage(self) -> Usage:
        return Usage(
            input=self.input,
            output=self.output,
            cache_read=self.cache_read,
            cache_write=self.cache_creation - self.cache_creation_1h,
            cache_write_1h=self.cache_creation_1h,
        )
