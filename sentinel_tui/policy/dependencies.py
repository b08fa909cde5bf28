"""Finds the packages that a command would fetch, and that the repository did not depend on when the session began."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sentinel_tui.policy.ecosystems import Ecosystem, operands_after, starts
from sentinel_tui.policy.manifest_names import INDIRECT, SCRIPT_HEADER, declared_in, go_imports, package_named
from sentinel_tui.policy.registries import folders_up_to_root, text_of, tree_around
from sentinel_tui.repo.git import git_folders, run_git
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.shell.types import Segment

_SCRIPT_FLAGS = ["--script", "-s", "--gui-script"]


class Dependencies:
    """Compares with the commit that was checked out at the start, so that committing a change does not hide it."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._start: str | None = None
        self._at_start: dict[str, set[str]] = {}
        """The packages that each manifest declared, by its path."""

    def note_start(self, earlier: str | None = None) -> str:
        """Gives the commit, or '' if there is none. A resumed session passes the one that it got `earlier`.

        Must be called before the session's first command runs.
        """
        if self._start is None:
            if earlier is None or (earlier and not self._commit(earlier)):
                earlier = self._commit("HEAD")
            self._start = earlier
        return self._start

    def named_by(self, ecosystem: Ecosystem, segment: Segment) -> list[str]:
        """The new packages on a manager's command line."""
        added = operands_after(ecosystem.adds, segment.words)
        run = operands_after(ecosystem.runs, segment.words)
        words = list(added or ())
        if run is not None or segment.words[:2] == ("uv", "run"):
            words += _flag_values(segment, ecosystem.package_flags)
        if run and not self._is_installed(package_named(ecosystem, run[0]), run[0], segment.folder):
            names_its_package = any(flag in segment.words for flag in ecosystem.package_flags if flag != "--with")
            if not names_its_package:
                words.append(run[0])
        names = {package_named(ecosystem, word) for word in words} - {""}
        if (added is not None or run is not None) and _has_unknown_package(segment):
            names.add(f"that `{segment.shape or ' '.join(segment.words)}` names at run time")
        if not names:
            return []
        return self._new(ecosystem, names, self.manifests(ecosystem, segment))

    def declared_for(self, ecosystem: Ecosystem, segment: Segment, *, is_thorough: bool) -> list[str]:
        """The new packages in the manifests. With `is_thorough`, also in those of a workspace's other members."""
        paths = self.manifests(ecosystem, segment)
        if is_thorough:
            paths += self._changed(segment.folder, ecosystem.manifests)
        names = {name for path in paths for name in declared_in(ecosystem, path, text_of(path))}
        if is_thorough and segment.words[:2] == ("uv", "run") and segment.handed_on[:1] == ("-",):
            names.add("that the script on standard input names")
        if starts("go (mod tidy|get)", segment.words):
            names |= self._go_imports(segment.folder, paths)
        return self._new(ecosystem, names, paths)

    def declared_in_text(self, ecosystem: Ecosystem, path: str, text: str) -> list[str]:
        """The new packages in a manifest, if it were given this text."""
        names = declared_in(ecosystem, path, text.removeprefix("\ufeff"))
        return self._new(ecosystem, names, [path, *self._manifests_around(ecosystem, os.path.dirname(path))])

    def manifests(self, ecosystem: Ecosystem, segment: Segment) -> list[str]:
        """Those in the folder where it starts and above, and the requirements files that it is given."""
        paths = self._manifests_around(ecosystem, segment.folder)
        if ecosystem.name == "Python" and not segment.handed_on:
            paths += [touch.path for touch in segment.touches if touch.path.endswith((".txt", ".in"))]
        if ecosystem.name == "Python":
            paths += self._given_to_run(segment)
        return paths

    def _given_to_run(self, segment: Segment) -> list[str]:
        """The requirements files of `uv run`, and its script if that declares packages itself."""
        words = [word or "" for word in segment.arguments]
        requirements = self._readable(_values_in(words, ["--with-requirements"]), segment)
        scripts = self._readable([*segment.handed_on[:1], *_values_in(words, _SCRIPT_FLAGS)], segment)
        return requirements + [path for path in scripts if SCRIPT_HEADER.search(text_of(path))]

    def _readable(self, names: Iterable[str | None], segment: Segment) -> list[str]:
        """A question quotes the file's names for packages, so it must be one that the agent may read."""
        folder = segment.folder or self._locations.cwd
        paths = [os.path.realpath(os.path.join(folder, name)) for name in names if name]
        return [path for path in paths if self._locations.is_inside(path) and not is_secret(path)]

    def all_manifests(self, ecosystem: Ecosystem) -> list[str]:
        """Every tracked one."""
        listed = self._git("ls-files", "-z", "--", *(f":(glob)**/{pattern}" for pattern in ecosystem.manifests))
        return [f"{self._locations.root}/{name}" for name in listed.split("\0") if name]

    def _manifests_around(self, ecosystem: Ecosystem, start: str) -> list[str]:
        paths = []
        for folder in folders_up_to_root(start, self._locations):
            with suppress(OSError):
                paths += [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if ecosystem.is_manifest(name)]
        return paths

    def _new(self, ecosystem: Ecosystem, names: set[str], manifests: list[str]) -> list[str]:
        known = {name.removesuffix(INDIRECT) for path in manifests for name in self._declared_at_start(ecosystem, path)}
        return sorted(name for name in names if not is_among(ecosystem, name, known))

    def _declared_at_start(self, ecosystem: Ecosystem, path: str) -> set[str]:
        self.note_start()
        if path not in self._at_start:
            text = ""
            if self._start:
                relative = os.path.relpath(path, tree_around(os.path.dirname(path), self._locations))
                text = self._git("cat-file", "blob", f"{self._start}:{relative}").removeprefix("\ufeff")
            self._at_start[path] = declared_in(ecosystem, path, text)
        return self._at_start[path]

    def _changed(self, folder: str, patterns: list[str]) -> list[str]:
        """The files with such names that are new or changed since the start."""
        self.note_start()
        top = tree_around(folder, self._locations)
        pathspecs = [f":(glob)**/{pattern}" for pattern in patterns]
        listed = self._git("ls-files", "-z", "--others", "--exclude-standard", "--", *pathspecs, top=top)
        if self._start:
            listed += self._git("diff-index", "-z", "--name-only", self._start, "--", *pathspecs, top=top)
        return [f"{top}/{name}" for name in listed.split("\0") if name]

    def _go_imports(self, folder: str, manifests: list[str]) -> set[str]:
        """`go mod tidy` adds whatever the sources import."""
        lines = (line.split() for path in manifests for line in text_of(path).splitlines())
        own = [words[1] for words in lines if len(words) > 1 and words[0] == "module"]
        imports = {name for path in self._changed(folder, ["*.go"]) for name in go_imports(text_of(path))}
        return {name for name in imports if not any(within(name, module) for module in own)}

    def _is_installed(self, name: str, word: str, folder: str) -> bool:
        if name != word:
            return False  # It asks for a certain version.
        places = [f"{self._locations.home}/.local/share/uv/tools"]
        for each in folders_up_to_root(folder, self._locations):
            places += [f"{each}/node_modules/.bin", f"{each}/node_modules"]
        return any(os.path.exists(f"{place}/{name}") for place in places)

    def _commit(self, name: str) -> str:
        return self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").strip()

    def _git(self, *arguments: str, top: str = "") -> str:
        root = top or self._locations.root
        folders = git_folders(f"{root}/.git")
        if not folders:
            return ""
        return os.fsdecode(run_git(folders[0], *arguments, work_tree=root).stdout)


def is_among(ecosystem: Ecosystem, name: str, known: set[str]) -> bool:
    """In Go, a package and its module count as one."""
    name = name.removesuffix(INDIRECT)
    if ecosystem.name == "Go":
        return any(within(name, other) or within(other, name) for other in known)
    return name in known


def _has_unknown_package(segment: Segment) -> bool:
    own = segment.arguments
    if segment.handed_on:
        own = own[: len(own) - len(segment.handed_on) + 1]
    return None in own


def _flag_values(segment: Segment, flags: list[str]) -> Iterator[str]:
    """Of the manager's own flags, and not those of the program that it runs."""
    own = [word or "" for word in segment.arguments[: len(segment.arguments) - len(segment.handed_on)]]
    return _values_in(own, flags)


def _values_in(words: list[str], flags: list[str]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        if flag in flags:
            yield from (value if equals else following).split(",")
