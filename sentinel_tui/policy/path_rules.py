"""The requirements for touching a path: secrets, protected files, gates and paths outside the tree."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

from sentinel_tui.policy.gates import MAX_WALKED, gated_beneath, gated_name
from sentinel_tui.policy.rules import Rule, RuleKind
from sentinel_tui.policy.searches import MAX_ENTRIES, TooManyFiles, Walks
from sentinel_tui.policy.verdicts import OffLimits, Requirement, RequirementKind
from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.links import is_secret_in_tree
from sentinel_tui.repo.paths import Locations, folded, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Search, Segment, Touch

MAX_NAMED = 20
COST_OF_A_CHANGE = 5
"""In entries of a walk: checking a file for gates takes that much longer than listing it."""
CHANGES = ("write", "delete", "mkdir")
_SYSTEM_FOLDERS = ("/etc", "/dev", "/proc", "/var", "/private", "/private/etc", "/private/var", "/Library")


class PathRules:
    """For one verdict. Knows nothing of who asks: the monitor drops the requirements that a principal already holds."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._protection = Protection(locations)
        self.walks = Walks(locations)

    def requirements(self, touch: Touch, segment: Segment) -> Iterator[Requirement]:
        if touch.access == "variable":
            if is_secret_name(touch.path):
                yield self._secret(f"${touch.path}", segment, "It reads {}, which may hold a secret.")
            return
        self._keep_off_own_state(touch)
        if touch.access in CHANGES:
            yield from self._to_change(touch, segment)
        else:
            yield from self._to_read(touch, segment)

    def _keep_off_own_state(self, touch: Touch) -> None:
        path, search = folded(touch.path), touch.search
        for folder in map(folded, self._locations.own):
            is_reached = touch.access == "delete" or (
                search is not None and search.untracked and (search.hidden or "/." not in folder[len(path) :])
            )
            if within(path, folder) or (is_reached and within(folder, path)):
                raise OffLimits

    def _secret(self, path: str, segment: Segment, sentence: str, kind: RequirementKind = "secret") -> Requirement:
        if path.startswith("$"):
            shown = path
        else:
            shown = self._locations.shown(path)
        rule = Rule("secret", shown, by=shape_key(segment.shape) or "the shell")
        return Requirement("reach", sentence.format(shown), segment.span, rule, kind, path=path)

    def _to_read(self, touch: Touch, segment: Segment) -> Iterator[Requirement]:
        locations, path = self._locations, touch.path
        if touch.access != "list" and self._is_secret(touch):
            yield self._secret(path, segment, "It reads {}, which holds secrets.")
            return
        if not locations.is_inside(path):
            yield self._outside(touch, segment)
        may_write = touch.access == "name" and ("/.git/" in path or segment.words[:1] != ("git",))
        if may_write and not os.path.isdir(path) and (why := self._why_protected(touch)):
            yield Requirement(
                "reach", f"It may write {locations.shown(path)}, which {why}.", segment.span, kind="named", path=path
            )
        if touch.search and os.path.isdir(path):
            yield from self._beneath(path, touch.search, segment)

    def _beneath(self, folder: str, search: Search, segment: Segment) -> Iterator[Requirement]:
        try:
            found = (
                requirement
                for kind, path in self.walks.exposed(folder, search)
                for requirement in self._found(kind, path, segment)
            )
            requirements = list(islice(found, MAX_NAMED + 1))
        except TooManyFiles:
            why = f"It searches more than {MAX_ENTRIES:,} files, too many to check for secrets."
            requirements = [Requirement("reach", why, segment.span)]
        if len(requirements) > MAX_NAMED:
            requirements[-1] = Requirement("reach", "It reaches still more files that need an answer.", segment.span)
        yield from requirements

    def _found(self, kind: str, path: str, segment: Segment) -> Iterator[Requirement]:
        shown = self._locations.shown(path)
        if kind in ("secret", "tracked"):
            # `git add` passes over a tracked secret that the sandbox hides.
            can_hide = kind == "secret" or segment.words[:2] == ("git", "add")
            yield self._secret(
                path, segment, "It would reach {}, which holds secrets.", "found" if can_hide else "secret"
            )
        elif kind == "odd":
            yield Requirement("opaque", f"The file name {shown!r} could pass for a flag or another path.", segment.span)
        else:
            yield from self.requirements(Touch(path, "read"), segment)

    def _to_change(self, touch: Touch, segment: Segment) -> Iterator[Requirement]:
        locations, path, span = self._locations, touch.path, segment.span
        shown = locations.shown(path)
        verb = "writes"
        if touch.access == "delete":
            verb = "deletes"
        why = self._why_protected(touch)
        if why:
            if touch.access != "mkdir" or ".git" in path.lower().split("/") or not locations.is_inside(path):
                why = f"It {verb} {shown}, which {why}."
                yield Requirement("reach", why, span, kind="protected", path=path, access=touch.access)
        elif touch.access != "mkdir" and self._is_secret(touch):
            yield Requirement("reach", f"It {verb} {shown}, which holds secrets.", span, kind="protected", path=path)
        elif not locations.is_inside(path):
            yield self._outside(touch, segment)
        if touch.access == "mkdir":
            return
        yield from self._gates(touch, segment)
        if touch.search and os.path.isdir(path):
            yield from self._changes_beneath(touch, touch.search, segment)

    def _gates(self, touch: Touch, segment: Segment) -> Iterator[Requirement]:
        locations, path = self._locations, touch.path
        verb = "writes"
        if touch.access == "delete":
            verb = "deletes"
        files: list[str] = []
        is_whole_folder = touch.access == "delete" and not touch.search and within(path, locations.root)
        if is_whole_folder and os.path.isdir(path) and not os.path.islink(path):
            try:
                for file in gated_beneath(path, locations, lambda count: self.walks.spend(COST_OF_A_CHANGE * count)):
                    files.append(file)
            except TooManyFiles:
                why = f"Only the first {MAX_WALKED:,} files in {locations.shown(path)} were checked for gates."
                yield Requirement(segment.grade, why, segment.span)
        for each in files or [path]:
            gated = gated_name(each, locations, touch.spelled)
            if gated:
                (name, kind), shown = gated, locations.shown(each)
                is_link = name != shown and os.path.realpath(locations.absolute(name)) == each
                why = f"It {verb} {name}, {kind}."
                if is_link:
                    why += f" That is a link to {shown}."
                gate = f"{touch.access} {shown}"
                yield Requirement("edit", why, segment.span, kind="gate", gate=gate, path=each, access=touch.access)

    def _changes_beneath(self, touch: Touch, search: Search, segment: Segment) -> Iterator[Requirement]:
        try:
            files = self.walks.files(touch.path, search)
            self.walks.spend(COST_OF_A_CHANGE * len(files))
            for file in files:
                yield from self._to_change(Touch(file, touch.access), segment)
        except TooManyFiles:
            yield Requirement("reach", "It may change too many files to check.", segment.span)

    def _why_protected(self, touch: Touch) -> str:
        if touch.access == "write" and os.path.dirname(touch.path) in self._locations.programs:
            return "would stand on PATH, where any command may run it"
        # A write to what is no folder yet may move a folder there, or link one.
        is_replaced = touch.access == "write" and not os.path.isdir(touch.path)
        is_replaced |= touch.access == "delete" and not touch.search
        why = self._protection.why(touch.path, is_replaced=is_replaced)
        if not why and touch.spelled:
            return self._protection.why(touch.spelled)
        return why

    def _is_secret(self, touch: Touch) -> bool:
        return is_secret_in_tree(touch.path, self._locations.root) or bool(touch.spelled and is_secret(touch.spelled))

    def _outside(self, touch: Touch, segment: Segment) -> Requirement:
        locations, path = self._locations, touch.path
        verb = {"write": "writes", "mkdir": "writes", "delete": "deletes", "list": "looks at"}.get(
            touch.access, "reads"
        )
        is_folder = (
            touch.access in ("list", "search", "mkdir") and not os.path.lexists(path) and not PurePath(path).suffix
        )
        folder = locations.folder_of(path, is_folder=is_folder)
        if touch.access in CHANGES and not folder.endswith(("/tmp", "/T", "/Temp")):
            if is_folder or os.path.isdir(path):
                folder = path
            else:
                folder = os.path.dirname(path)
        kind: RuleKind
        if touch.access in CHANGES:
            kind = "write"
        else:
            kind = "read"
        rule: Rule | None = Rule(kind, locations.shown(folder))
        # A rule for a folder covers all beneath it, which is too much for the home folder or one above the tree.
        if within(locations.home, folder) or within(locations.root, folder) or folder in _SYSTEM_FOLDERS:
            if touch.access == "list":
                rule = Rule("list", locations.shown(path))
            elif path == folder:
                rule = None
            else:
                rule = Rule(kind, locations.shown(path))
        return Requirement(
            "reach",
            f"It {verb} {locations.shown(path)}, outside the repository.",
            segment.span,
            rule,
            "outside",
            path=path,
            access=touch.access,
        )
