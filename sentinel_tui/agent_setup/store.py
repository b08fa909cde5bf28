"""Keeps what a person has trusted in one repository, outside that repository."""

import shutil
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import DecodeError, msgpack

from sentinel_tui.agent_setup.finding import Found
from sentinel_tui.agent_setup.parts import Part
from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.repo.files import write_atomically


class TrustStore:
    """Each trusted version of a part is a file named by its digest, so two branches can differ and both be trusted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def untrusted(self, found: Found) -> list[Part]:
        return [part for part in found.parts if not (self._versions(part) / part.digest).exists()]

    def is_trusted(self, found: Found) -> bool:
        return bool(found.parts) and not self.untrusted(found)

    def has_any(self) -> bool:
        return (self.folder / "parts").exists()

    def last_trusted(self, part: Part) -> Part | None:
        """The version of this part that was trusted last."""
        with suppress(OSError, ValueError, DecodeError):
            latest = max(self._versions(part).glob("[!.]*"), key=lambda path: path.stat().st_mtime_ns)
            return msgpack.decode(latest.read_bytes(), type=Part)
        return None

    def trust(self, found: Found) -> None:
        for part in found.parts:
            self._versions(part).mkdir(parents=True, exist_ok=True)
            write_atomically(self._versions(part) / part.digest, msgpack.encode(part), durable=False)

    def decline(self, found: Found) -> None:
        """Notes that this exact content is not to be asked about again."""
        self._declined(found).parent.mkdir(parents=True, exist_ok=True)
        self._declined(found).touch()

    def is_declined(self, found: Found) -> bool:
        return self._declined(found).exists()

    def revoke(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def load(self, found: Found) -> AgentSetup:
        """Empty unless all of it is trusted, since one part may run another."""
        if not self.is_trusted(found):
            return AgentSetup()
        snapshot = self.folder / "snapshots" / found.digest[:32]
        if not snapshot.exists():
            _write_snapshot(found, snapshot)
        return AgentSetup(snapshot, found.items)

    def _versions(self, part: Part) -> Path:
        return self.folder / "parts" / sha256(part.path.encode()).hexdigest()[:32]

    def _declined(self, found: Found) -> Path:
        return self.folder / "declined" / found.digest


def _write_snapshot(found: Found, snapshot: Path) -> None:
    snapshot.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=snapshot.parent) as scratch:
        draft = Path(scratch, "draft")
        for file in (file for part in found.parts for file in part.files):
            copy = draft / file.path
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(copy, file.content, durable=False, mode=0o555 if file.is_program else 0o444)
        try:
            draft.rename(snapshot)
        except OSError:
            if not snapshot.exists():  # Otherwise another session wrote the same one first.
                raise
