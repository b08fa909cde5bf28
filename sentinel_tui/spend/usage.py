"""Token counts for one model request."""

from decimal import Decimal

from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True):
    """The input counts do not overlap: `input` is only what was neither read from a cache nor written to one."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    """A part of `output`."""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) - getattr(other, name) for name in self.__struct_fields__))


NO_USAGE = Usage()


class Extras(Struct, frozen=True):
    """What else a request's cost depends on."""

    context: int = 0
    """For output that is reported apart from its prompt: that prompt's tokens, which choose the tier."""
    searches: int = 0
    tier: str = ""
    """The service tier, as the provider names it: `priority`, `fast`, `flex`, `default`."""
    region: str = ""
    """Where Claude runs: a region of Bedrock or Vertex (`us-east5`), a profile's prefix (`eu`), or `global`."""
    reported_cost: Decimal | None = None
    """Dollars that the provider says it billed, as OpenRouter does. Not an agent's own estimate."""


NO_EXTRAS = Extras()
