"""Finds the files of a repository's object stores that hold a secret's value. Each file is searched only once."""

import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.repo.git_objects import MAX_OBJECT, GitObjects
from sentinel_tui.repo.live_secrets import settled_stamp
from sentinel_tui.repo.pack_placeholders import Row, add_placeholders
from sentinel_tui.repo.secret_values import stands_in

Holders = dict[str, set[str]]
"""The values that each of some objects or files holds."""


def stores_of(git_folder: str) -> list[str]:
    """The repository's own object store, and those that it borrows from."""
    stores = [os.path.realpath(f"{git_folder}/objects")]
    for store in stores:
        with suppress(OSError):
            for line in os.fsdecode(Path(store, "info/alternates").read_bytes()).splitlines():
                borrowed = os.path.realpath(os.path.join(store, line.strip('"')))
                if borrowed not in stores and os.path.isdir(borrowed):
                    stores.append(borrowed)
    return stores


def values_in_file(path: str, values: frozenset[str], *, is_compressed: bool = False) -> set[str]:
    """One that is too large or damaged may hold any of them."""
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_OBJECT)
        if is_compressed:
            content = zlib.decompressobj().decompress(content, MAX_OBJECT)
    except FileNotFoundError:
        return set()
    except (OSError, zlib.error):
        return set(values)
    if len(content) >= MAX_OBJECT:
        return set(values)
    present = [value for value in values if value.encode(errors="replace") in content]
    return {value for value in present if stands_in(value, content.decode(errors="replace"))}


class ObjectStore:
    """One `objects` folder, searched for one set of values. Raises GitError past the deadline, and keeps its work."""

    def __init__(self, folder: str, git_folder: str, values: frozenset[str], records: Path) -> None:
        """`records` is where the findings for each pack are kept between sessions."""
        self.folder = folder
        self.values = values
        self._git_folder = git_folder
        self._records = records
        self._loose: dict[str, tuple[int, Holders]] = {}
        self._packs: dict[str, Holders] = {}
        self._named: dict[tuple[str, frozenset[str]], set[str]] = {}
        self._searches: dict[str, GitObjects] = {}

    def loose_holders(self, deadline: float) -> Holders:
        """By the path of the file."""
        found: Holders = {}
        for folder in self._loose_folders():
            stamp = settled_stamp(folder)
            known_stamp, known = self._loose.get(folder, (0, {}))
            if stamp != known_stamp:
                if time.monotonic() > deadline:
                    raise GitError("The time for searching the history is up.")
                for entry in os.scandir(folder):
                    if entry.name.startswith("tmp_") or not entry.is_file():
                        continue
                    if entry.path not in known:
                        known[entry.path] = values_in_file(entry.path, self.values, is_compressed=True)
                self._loose[folder] = stamp, known
            found.update((path, values) for path, values in known.items() if values)
        return found

    def packed_holders(self, deadline: float) -> dict[str, Holders]:
        """For each pack, by the id of the object."""
        found = {}
        for pack in self._pack_files():
            key = _digest(f"{pack} {os.path.getsize(pack)}")
            if key not in self._packs:
                self._packs[key] = self._search_pack(pack, self._records / key, deadline)
            found[pack] = self._packs[key]
        return found

    def copy_without(self, pack: str, left_out: set[str], stem: str) -> None:
        """Writes the pack to `stem`.pack and `stem`.idx, with a placeholder for each object that is left out."""
        kept = "".join(f"{name}\n" for name in self._objects_in(pack) if name not in left_out)
        name = self._git("pack-objects", "--quiet", "--window=0", stem, stdin=kept.encode()).strip()
        draft = f"{stem}-{name}"
        rows = self._objects_in(f"{draft}.pack")
        os.unlink(f"{draft}.idx")
        add_placeholders(draft, rows, left_out)
        for suffix in (".idx", ".pack"):
            os.replace(draft + suffix, stem + suffix)

    def _objects_in(self, pack: str) -> dict[str, Row]:
        """In the pack's own order, in which they are quickest to read."""
        listed = self._git("show-index", stdin=Path(pack).with_suffix(".idx").read_bytes())
        lines = map(str.split, listed.splitlines())
        rows = [(name, Row(int(offset), int("".join(crc).strip("()") or "0", 16))) for offset, name, *crc in lines]
        return dict(sorted(rows, key=lambda row: row[1]))

    def packed(self, names: frozenset[str]) -> dict[str, set[str]]:
        """For each pack that holds any of these objects, those that it holds."""
        found = {}
        for pack in self._pack_files():
            if (pack, names) not in self._named:
                self._named[pack, names] = self._objects_in(pack).keys() & names if names else set()
            if self._named[pack, names]:
                found[pack] = self._named[pack, names]
        return found

    def _pack_files(self) -> Iterator[str]:
        packs = (str(index.with_suffix(".pack")) for index in Path(self.folder, "pack").glob("*.idx"))
        return filter(os.path.isfile, packs)

    def _loose_folders(self) -> Iterator[str]:
        with suppress(FileNotFoundError):
            yield from (entry.path for entry in os.scandir(self.folder) if len(entry.name) == 2 and entry.is_dir())

    def _search_pack(self, pack: str, record: Path, deadline: float) -> Holders:
        """The record names each value by its hash."""
        searched: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            searched = json.loads(record.read_bytes())
        new = [value for value in self.values if _digest(value) not in searched]
        if new:
            search = self._searches.setdefault(pack, GitObjects([self._git_folder], self._git_folder, new))
            search.deadline = deadline
            held = search.holders(list(self._objects_in(pack)))
            del self._searches[pack]
            for value in new:
                searched[_digest(value)] = [name for name, values in held.items() if value in values]
            with suppress(OSError):
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_text(json.dumps(searched))
        holders: Holders = {}
        for value in self.values:
            for name in searched[_digest(value)]:
                holders.setdefault(name, set()).add(value)
        return holders

    def _git(self, *arguments: str, stdin: bytes) -> str:
        ran = run_git(self._git_folder, *arguments, stdin=stdin)
        if ran.returncode:
            raise GitError(f"git cannot read a pack in {self.folder}.")
        return ran.stdout.decode()


def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]
