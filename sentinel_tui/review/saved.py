"""A small JSON file of what the person did in reviews, which any number of processes may change."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import msgspec

from sentinel_tui.checkpoints.records import describe_os_error
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import open_locked, write_atomically
from sentinel_tui.workspace.workspace import Workspace

Content = TypeVar("Content", bound=msgspec.Struct)


class SavedFile(Generic[Content]):
    """It lies in the tree's history folder, where no contained command can write. Every field needs a default."""

    def __init__(self, workspace: Workspace, name: str, kind: type[Content]) -> None:
        self._folder = workspace.history_folder / "review"
        self._path = self._folder / f"{name}.json"
        self._kind = kind

    def read(self) -> Content:
        try:
            # The standard library's JSON, since a file's name need not be valid Unicode.
            return msgspec.convert(json.loads(self._path.read_bytes()), self._kind)
        except FileNotFoundError:
            return self._kind()
        except OSError as error:
            raise SessionError(f"Cannot read the review: {describe_os_error(error, self._folder)}.") from error
        except (ValueError, msgspec.ValidationError) as error:
            raise SessionError(f"{self._path} is damaged: {error}. Mend it or delete it.") from error

    @contextmanager
    def changing(self) -> Iterator[Content]:
        """Gives the content as it is now, and stores it afterwards. Other writers wait."""
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with open_locked(self._folder / "lock"):
                content = self.read()
                yield content
                write_atomically(self._path, json.dumps(msgspec.to_builtins(content)).encode())
        except OSError as error:
            raise SessionError(f"Cannot save the review: {describe_os_error(error, self._folder)}.") from error
