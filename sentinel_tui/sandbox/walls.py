"""What the self-test found: which of the sandbox's walls held on this machine."""

from typing import Literal

from msgspec import Struct

Wall = Literal["outside", "protected", "secret", "home", "socket", "port"]
"""What a command is refused: a write outside the tree, a write to a protected file, a read of a secret, a read of the
home folder while sealed, a connection to a Unix socket of the host's, and one to a port of the host's loopback."""
WALL_NAMES: dict[Wall, str] = {
    "outside": "a write outside the tree",
    "protected": "a write to a protected file",
    "secret": "a read of a secret",
    "home": "a read of the home folder",
    "socket": "a connection to a Unix socket",
    "port": "a connection to a loopback port",
}
_NEEDED_AT_EITHER_LEVEL: tuple[Wall, ...] = ("outside", "protected", "secret")


class Walls(Struct, frozen=True):
    failures: dict[Wall, str]
    """Why each of the walls that do not count does not."""

    @classmethod
    def untried(cls, why: str) -> "Walls":
        return cls(dict.fromkeys(WALL_NAMES, why))

    @property
    def held(self) -> frozenset[Wall]:
        return frozenset(WALL_NAMES.keys() - self.failures.keys())

    @property
    def make_a_sandbox(self) -> bool:
        return self.held.issuperset(_NEEDED_AT_EITHER_LEVEL)

    def describe(self) -> str:
        if not self.failures:
            return f"All {len(WALL_NAMES)} walls held."
        failed = "; ".join(f"{WALL_NAMES[wall]} {why}" for wall, why in self.failures.items())
        if not self.held and len(reasons := set(self.failures.values())) == 1:
            failed = f"each wall's probe {reasons.pop()}"
        return f"In the sandbox's self-test, {failed}."
