"""Makes a stored tree that lies between two others, by giving some paths new entries."""

from collections.abc import Container, Mapping

from sentinel_tui.checkpoints.trees import Entry, Tree, Trees, is_kind, join

_PLAIN_FOLDER = Entry("folder", mode=0o755)


class TreeUpdate:
    """In `entries`, None removes a path, and a folder with no id keeps what it holds.

    A folder is made where an entry needs one. It takes its `final` form once its contents have, which may mean that it
    goes. The `claimed` folders are an exception, since their own changes have known authors.
    """

    def __init__(self, trees: Trees, entries: Mapping[str, Entry | None], claimed: Container[str]) -> None:
        self._trees = trees
        self._entries = entries
        self._claimed = claimed
        self._names: dict[str, set[str]] = {"": set()}
        for path in entries:
            while path:
                path, _, name = path.rpartition("/")
                self._names.setdefault(path, set()).add(name)

    def apply(self, tree: bytes, final: bytes) -> bytes:
        return self._trees.write(self._children("", self._trees.read(tree), self._trees.read(final)))

    def _children(self, folder: str, current: Tree, final: Tree) -> Tree:
        children = dict(current)
        for name in self._names.get(folder, ()):
            entry = self._entry(join(folder, name), current.get(name), final.get(name))
            if entry:
                children[name] = entry
            else:
                children.pop(name, None)
        return children

    def _entry(self, path: str, current: Entry | None, final: Entry | None) -> Entry | None:
        is_given = path in self._entries
        entry = self._entries.get(path, current)
        if is_given and entry and (entry.kind != "folder" or entry.sha):
            return entry
        before, final_children = self._trees.children(current), self._trees.children(final)
        children = self._children(path, before, final_children)
        if not is_given and children == before:
            return current
        follows_contents = not is_given and path not in self._claimed and (final is None or final.kind == "folder")
        if follows_contents and children == final_children:
            return final
        if not (children or is_kind(entry, "folder")):
            return entry
        folder = next(each for each in (entry, current, final, _PLAIN_FOLDER) if each and each.kind == "folder")
        return folder._replace(sha=self._trees.write(children))
