"""The repository's registries: the managers' defaults, and those that settings and variables name."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from string import Template

from msgspec import Struct

from sentinel_tui.policy.ecosystems import Ecosystem, ecosystems
from sentinel_tui.policy.host_names import target_of_url, urls_in
from sentinel_tui.repo.environment import without_url_credentials
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.repo.plain_files import read_plain_file

MAX_FILE_BYTES = 1 << 20


class Registry(Struct, frozen=True):
    """One host that serves packages."""

    target: str
    """`HOST:PORT`."""
    urls: tuple[str, ...]

    @property
    def digest(self) -> str:
        """A rule is pinned to this, so that another registry on the same host is asked about."""
        return sha256("\n".join(self.urls).encode(errors="replace")).hexdigest()[:32]


class Registries:
    """Reads the settings anew each time, since a command may change them."""

    def __init__(self, locations: Locations, environment: Mapping[str, str]) -> None:
        self._locations = locations
        self._environment = environment

    def of(self, ecosystem: Ecosystem, folder: str) -> list[Registry]:
        """Those of one ecosystem, for a manager that starts in `folder`. The defaults come last."""
        return self._from(ecosystem, ecosystem.settings, folder)

    def of_person(self, ecosystem: Ecosystem) -> list[Registry]:
        """Those that it would have if the repository's own files named none."""
        return self._from(ecosystem, [name for name in ecosystem.settings if name.startswith(("$", "~", "/"))], "")

    def _from(self, ecosystem: Ecosystem, settings: Iterable[str], folder: str) -> list[Registry]:
        named = self._from_settings(ecosystem, settings, folder)
        by_target: dict[str, set[str]] = {}
        for url in (*self._from_variables(ecosystem), *named, *ecosystem.defaults):
            target = target_of_url(url)
            if target:
                by_target.setdefault(target, set()).add(url)
        return [Registry(target, tuple(sorted(urls))) for target, urls in by_target.items()]

    def logins(self, ecosystem: Ecosystem) -> set[str]:
        """The person's variables (`$NAME`) and settings files in which a registry's address holds a login."""
        texts = {
            f"${name}": text for name, text in self._environment.items() if re.fullmatch(ecosystem.variables, name)
        }
        for name in ecosystem.settings:
            if name.startswith("~"):
                path = self._locations.absolute(name)
                texts[path] = text_of(path)
        return {place for place, text in texts.items() if without_url_credentials(text) != text}

    def has_proxy_login(self, ecosystem: Ecosystem, folder: str) -> bool:
        """Whether the proxy would log uv in to one of them."""
        from sentinel_tui.sandbox.network.uv_logins import find_logins  # It is slow to load.

        cwd = folder or self._locations.root
        return ecosystem.name == "Python" and any(find_logins(cwd, self._locations, self._environment))

    def ecosystems_in_use(self) -> list[Ecosystem]:
        """Those with a manifest at the top of the repository."""
        if not os.path.isdir(self._locations.root):  # A replay's root need not exist.
            return []
        names = os.listdir(self._locations.root)
        return [each for each in ecosystems() if any(map(each.is_manifest, names))]

    def _from_variables(self, ecosystem: Ecosystem) -> Iterator[str]:
        for name, value in self._environment.items():
            if re.fullmatch(ecosystem.variables, name):
                yield from urls_in(value)

    def _from_settings(self, ecosystem: Ecosystem, names: Iterable[str], folder: str) -> Iterator[str]:
        for name in names:
            for path in self._places(name, folder):
                for key, value in _entries(path):
                    if re.search(ecosystem.settings[name], key):
                        yield from urls_in(value)

    def _places(self, name: str, folder: str) -> list[str]:
        if name.startswith("$"):
            return [Template(name).safe_substitute(self._environment)]
        if name.startswith(("~", "/")):
            return [self._locations.absolute(name)]
        return [f"{each}/{name}" for each in folders_up_to_root(folder, self._locations)]


def folders_up_to_root(folder: str, locations: Locations) -> list[str]:
    """Where a manager that starts in `folder` looks for the repository's files, nearest first."""
    return list(upwards(folder or locations.root, tree_around(folder, locations)))


def tree_around(folder: str, locations: Locations) -> str:
    """The top of the working tree that holds the folder, which may be a worktree. Outside any, the folder itself."""
    top = top_of(Path(folder or locations.root))
    if top and (within(str(top), locations.root) or not within(folder, locations.root)):
        return str(top)
    if not folder or within(folder, locations.root):
        return locations.root
    return folder


def text_of(path: str) -> str:
    """The start of a manifest or a settings file, with Unix line endings and no byte order mark."""
    text = read_plain_file(path, MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _entries(path: str) -> list[tuple[str, str]]:
    """Each dotted key of a TOML file with its text. In any other file, a line stands for both."""
    text = text_of(path)
    if "://" not in text:
        return []
    if not path.endswith(".toml"):
        return [(line, line) for line in text.splitlines() if not line.lstrip().startswith(("#", ";"))]
    try:
        return list(_texts_in(tomllib.loads(text), ""))
    except tomllib.TOMLDecodeError:
        return []


def _texts_in(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _texts_in(item, f"{key}.{name}".lstrip("."))
