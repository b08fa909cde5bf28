"""What an adapter may offer beyond `protocol.Agent`. It declares each under `controls` in `catalog.toml`.

A method here raises AgentError for what it cannot do. That is shown, and the agent stays in use.
"""

from base64 import b64encode
from collections.abc import Sequence
from typing import Literal, Protocol, runtime_checkable

from msgspec import Struct

Control = Literal["steer", "model", "effort", "compact", "commands", "images", "context", "todos", "plan", "background"]
"""Those with no class below need no method: the adapter takes images in `prompt`, or calls a `Host.note_` method."""


class Image(Struct, frozen=True):
    """A picture that goes with a prompt."""

    name: str
    media_type: str
    data: bytes

    @property
    def base64(self) -> str:
        return b64encode(self.data).decode()

    def content_block(self) -> dict[str, str]:
        """As ACP and Pi take it."""
        return {"type": "image", "mimeType": self.media_type, "data": self.base64}


class Offer(Struct, frozen=True):
    """A model or a slash command that the agent offers. A command's name has no slash."""

    name: str
    description: str = ""


class Steers(Protocol):
    """The control `steer`."""

    async def steer(self, text: str) -> None:
        """Adds the person's message to the turn that runs, without stopping a running call.

        Returns once the agent has taken it in: it is in the model's next request, and no call of an earlier reply can
        follow. Until then the host refuses every call. If the turn ends without it, this raises AgentError (or is
        cancelled) and the agent must not keep it: the session then sends it with `prompt`.
        """


class ChoosesModel(Protocol):
    """The control `model`. It is set only between turns."""

    async def models(self) -> Sequence[Offer]:
        """The models that the agent knows of. `set_model` may take others too."""

    async def set_model(self, name: str) -> str:
        """Goes on with the same conversation on another model. Returns its full name, as `Agent.start` does."""


class ChoosesEffort(Protocol):
    """The control `effort`. It is set only between turns."""

    async def efforts(self) -> Sequence[str]:
        """The levels of reasoning that the model in use takes, lowest first."""

    async def set_effort(self, level: str) -> None:
        """`level` is one of `efforts`."""


class Compacts(Protocol):
    """The control `compact`."""

    async def compact(self, instructions: str = "") -> None:
        """Replaces the conversation by a summary. It runs in place of a `prompt`: metered, and ended by cancelling."""


class HasCommands(Protocol):
    """The control `commands`."""

    async def commands(self) -> Sequence[Offer]:
        """The agent's and the person's own slash commands. `prompt("/name arguments")` runs one."""


class Plans(Protocol):
    """The control `plan`: the agent's own plan mode. The monitor enforces planning with or without it."""

    async def set_planning(self, is_planning: bool) -> None:
        """May be called during a turn."""


@runtime_checkable
class WorksUnprompted(Protocol):
    """For an adapter that calls `Host.unprompted_turn_started`. It needs no declaring.

    A prompt may wait behind such a turn, so the adapter also calls `Host.note_prompt_taken`.
    """

    async def stop_unprompted(self) -> None:
        """Stops that work as cancelling a prompt would: background commands go on."""
