"""What is known of each family of package managers. The facts are in `ecosystems.toml`."""

import re
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from msgspec import Struct, convert

from sentinel_tui.repo.lock_files import MANIFEST_OF


class Ecosystem(Struct, frozen=True, forbid_unknown_fields=True):
    """The head of `ecosystems.toml` explains the fields."""

    name: str
    managers: str
    defaults: list[str]
    manifests: list[str]
    settings: dict[str, str]
    installs: str = ""
    syncs: str = ""
    adds: str = ""
    tidies: str = ""
    runs: str = ""
    package_flags: list[str] = []
    variables: str = ""
    declares: str = ""
    downloads: dict[str, str] = {}
    forwards: bool = False

    @property
    def locks(self) -> list[str]:
        return [lock for lock, manifest in MANIFEST_OF.items() if manifest in self.manifests]

    def is_manifest(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.manifests)

    def may_fetch_declared(self, words: Sequence[str]) -> bool:
        return any(starts(pattern, words) for pattern in (self.installs, self.syncs, self.adds))


@cache
def ecosystems() -> list[Ecosystem]:
    text = Path(__file__).with_suffix(".toml").read_text()
    return convert(tomllib.loads(text)["ecosystems"], list[Ecosystem])


def ecosystem_of(words: Sequence[str]) -> Ecosystem | None:
    """None for a program that is no package manager."""
    said = " ".join(words)
    return next((each for each in ecosystems() if re.match(each.managers, said)), None)


def ecosystem_of_manifest(name: str) -> Ecosystem | None:
    return next((each for each in ecosystems() if each.is_manifest(name)), None)


def starts(pattern: str, words: Sequence[str]) -> bool:
    return operands_after(pattern, words) is not None


def operands_after(pattern: str, words: Sequence[str]) -> list[str] | None:
    """The operands that follow the words which the pattern matches. None where it does not match."""
    if not pattern:
        return None
    found = re.match(f"(?:{pattern})(?= |$)", " ".join(words))
    if not found:
        return None
    return [word for word in words[found[0].count(" ") + 1 :] if not word.startswith("-")]
