"""Rules on one command's writes, has what was there saved, and keeps the command's write log."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.repo.paths import within, within_any
from sentinel_tui.repo.write_log import (
    DOUBTED_REMOTES,
    LOG,
    Before,
    Ended,
    FileStamp,
    Record,
    Shared,
    Writing,
    Written,
    encode,
    file_stamp,
)
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.gitdirs import holds_git_state, is_in_git_folder
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.contents import ContentIds
from sentinel_tui.sandbox.tracer.databases import SIDE_FILES, database_of, files_of, save_database, status_of
from sentinel_tui.sandbox.tracer.hard_links import HardLinks, is_at
from sentinel_tui.sandbox.tracer.late_secrets import SecretWatch
from sentinel_tui.sandbox.tracer.open_files import OpenFiles
from sentinel_tui.sandbox.tracer.reftables import Reftables
from sentinel_tui.sandbox.tracer.resolution import DELETED, Place
from sentinel_tui.sandbox.tracer.saving import Inode, Saver, TryAgain
from sentinel_tui.sandbox.worktree_rules import WorkspaceJudge
from sentinel_tui.sandbox.write_rules import REFUSE, SAVE, Operation, WriteRules

MAX_DENIALS = 100
_ABSENT = Before("absent")


class Change(NamedTuple):
    """What a call is about to do to one path."""

    path: str
    operation: Operation
    status: os.stat_result | None
    """Of what is there now."""
    is_folder: bool = False
    is_dropped: bool = False
    """The file that is there loses its name, and gets no other."""
    is_checked: bool = False
    """Its new content was found harmless, so it is saved and needs no ruling."""


class UnsettledInstall(Exception):
    """The session has not yet said whether this thread may write a dependency folder."""


class _Held(NamedTuple):
    """A file that the command has open for writing."""

    watch: int
    status: os.stat_result


class SharedFiles:
    """What the tracer knows of files whichever command touched them."""

    def __init__(self, on_secret: Callable[[str], None]) -> None:
        self.open = OpenFiles()
        self.secrets = SecretWatch(on_secret)
        self.saved_links: dict[Inode, str] = {}
        self.links = HardLinks()


class Recording:
    """Each write is `begin`, the call itself, then `finish` or `keep_open`."""

    def __init__(self, rules: WriteRules, folder: str, shared: SharedFiles) -> None:
        self.saver = Saver(folder, rules.max_saved_bytes, shared.saved_links)
        self.fixed = rules.fixed
        self.covered = rules.covered
        self.guards_loopback = rules.guards_loopback
        self.removed_afterwards = {top for top in rules.worktrees.removed if not within(top, rules.root)}
        """Mount points, which Sentinel removes once the command has emptied them."""
        self.links = shared.links
        self._rules = rules
        self._judge = WorkspaceJudge(rules)
        self.may_install: dict[int, bool] = {}
        """The session's answers, by thread."""
        self._has_searched = False
        self._shared = shared
        self._denials: dict[Denial, None] = {}
        self._left: dict[str, FileStamp | None] = {}
        """How the command last left each path that it has written."""
        self._open: dict[str, _Held] = {}
        self._contents = ContentIds(rules.git_folders)
        self._reftables = Reftables(self.saver, rules.git_folders)
        self._results: dict[str, str] = {}
        """The link to what it last left in each file of git's state."""
        os.umask(0o077)
        os.makedirs(folder, exist_ok=True)
        self._doubt = Path(folder, DOUBTED_REMOTES)
        self._log = os.open(f"{folder}/{LOG}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    @property
    def new_repositories(self) -> set[str]:
        return self._judge.new_repositories

    def take_denials(self) -> list[Denial]:
        denials, self._denials = list(self._denials), {}
        return denials

    def know_starts(self, starts_of: Callable[[int], list[Start]]) -> None:
        self._judge.starts_of = starts_of

    def note_ended(self) -> None:
        self._judge.has_ended = True

    def note_started(self, shell: int) -> None:
        if self._rules.trusted_fetch:
            self._judge.remote_refs.note_started(shell)
        self._shared.secrets.check_again(self._rules.secrets)

    def reveal(self, path: str) -> None:
        self._rules.revealed |= {path}

    def withhold(self, secret: str, target: str) -> bool:
        """Forbids the file that a secret's name leads to, unless the command wrote it or was granted it.

        Returns whether that takes a mount.
        """
        rules = self._rules
        if within_any(target, {*rules.revealed, *rules.worktrees.tops}) or self._is_own(secret, status_of(secret)):
            return False
        rules.secrets |= {target}
        return not rules.checks_reads

    def check_link(self, path: str) -> None:
        """For putting a symbolic link at the path."""
        if not self._judge.may_link(path):
            raise self._refusal("write", path)

    def check_read(self, path: str) -> None:
        path = path.removesuffix(DELETED)
        if self._rules.checks_reads and not self._judge.may_read(path):
            raise self._refusal("secret", path, errno.EACCES)

    def limit_to_reading(self, place: Place, thread: int) -> bool:
        """Whether a file that is opened for update must be given for reading alone, instead of being refused."""
        path = place.path
        if path in self.covered or is_in_git_folder(path, self._rules.git_folders):
            return False
        if self._judge.rule(path, "change", is_folder=False, pid=thread) != REFUSE:
            return False
        if database_of(path, place.status):
            return False  # SQLite turns to reading by itself, and then words its errors better.
        self._note(Denial("write", path, is_only_opened=True))
        return True

    def is_guarded_git_config(self, path: str) -> bool:
        """Whether it holds a repository's settings, and the command may not simply replace it."""
        folder, name = os.path.split(path)
        if name != "config" or not is_in_git_folder(path, self._rules.git_folders):
            return False
        return (
            os.path.isdir(f"{folder}/objects") and self._judge.rule(path, "change", is_folder=False).action == "refuse"
        )

    def changes_to(self, place: Place, *, is_harmless: bool = False) -> list[Change]:
        """For changing what is there in place, which changes it under each of its names.

        A harmless change leaves the content and the permissions as they are, so unknown names do not matter to it.
        """
        status = place.status
        if status is None or not place.path.startswith("/"):
            return []
        is_unnamed = not place.name and place.path.endswith(DELETED) and not is_at(place.path, status)
        if stat.S_ISDIR(status.st_mode):
            return [] if is_unnamed else [Change(place.path, "change", status, is_folder=True)]
        names = self.links.names_of(status)
        count = status.st_nlink
        if self.saver.unshare(status):
            count -= 1
        path = place.path
        if is_unnamed:
            path = path.removesuffix(DELETED)
        else:
            names.add(path)
        if len(names) < count and not is_harmless and self._needs_all_names(place):
            names |= self._search_for_names(status)
            if len(names) < count and not self._may_change_outside_names(path):
                raise self._refusal("write", path)
        if count and not names and self._judge.rule(path, "change", is_folder=False).action != "pass":
            # It lives on under a name that is not known, so the change could not be recorded.
            raise self._refusal("unsaved", path)
        return [Change(name, "change", status) for name in sorted(names)]

    def check_shared_name(self, source: str, target: str) -> None:
        """For giving a file with several names another. None may enter a git folder, where names are not searched for.

        The error is that for another file system, at which `mv` and git copy the file.
        """
        folders = self._rules.git_folders
        if is_in_git_folder(target, folders) and not is_in_git_folder(source, folders):
            raise kernel.failure(errno.EXDEV)

    def begin(self, changes: Sequence[Change], place: Place, thread: int) -> list[Change]:
        """Returns those that it logged. Raises OSError to refuse the call, or OverLimit or TryAgain to put it off."""
        logged, to_save = [], set()
        for change in changes:
            ruling = SAVE
            if not change.is_checked:
                ruling = self._judge.rule(change.path, change.operation, is_folder=change.is_folder, pid=thread)
            if ruling.action == "refuse":
                raise self._refusal(ruling.denial, change.path)
            if ruling.is_install:
                self._check_install(change.path, thread)
            if ruling.action != "pass":
                logged.append(change)
            if ruling.action == "save":
                to_save.add(change.path)
        if self._judge.remote_refs.are_doubted:
            self._doubt.touch()
        new = [change for change in logged if not self._is_own(change.path, change.status)]
        if any(change.status for change in new) and kernel.is_read_only(place.descriptor):
            raise kernel.failure(errno.EROFS)  # The mount would refuse it, so nothing need be saved.
        if logged:
            self._contents.expect(to_save)
            self._log_writing(logged, new, to_save)
        return logged

    def finish(self, changes: Sequence[Change]) -> None:
        """The call has been made, or has failed."""
        records: list[Record] = []
        for change in changes:
            status = status_of(change.path)
            if change.is_dropped and status and change.status and os.path.samestat(status, change.status):
                with suppress(OSError):  # It is tried again before the file is changed.
                    self.saver.unshare(status)
            if not self._stays_open(change, status):
                records.append(self._written(change.path, status))
            records += self._reftables.keep_beside(change.path)
        with suppress(OSError):  # Without these records the paths merely stay the command's.
            self._append(records)

    def keep_open(self, changes: Sequence[Change], descriptor: int) -> None:
        """The call has opened these for writing."""
        for change in changes:
            self._watch(kernel.by_descriptor(descriptor), change.path, os.fstat(descriptor), is_just_opened=True)
            self._shared.secrets.check(change.path)  # Other commands lose sight of it while it is still empty.

    def on_closed(self, path: str) -> None:
        with suppress(OSError):
            self._append([self._closed(path)])

    def on_shared(self, path: str) -> None:
        with suppress(OSError):
            self._append([Shared(os.fsencode(path))])

    def end(self, *, has_processes: bool) -> None:
        """What a surviving process has open stays the command's."""
        records: list[Record] = [self._closed(path) for path in list(self._open)]
        if has_processes:
            records = []
        with suppress(OSError):
            self._append([*records, Ended()])
        os.close(self._log)

    def _check_install(self, path: str, thread: int) -> None:
        if thread not in self.may_install:
            raise UnsettledInstall
        if not self.may_install[thread]:
            raise self._refusal("dependency", path)

    def _needs_all_names(self, place: Place) -> bool:
        """A read-only mount refuses the change anyway. Sentinel itself keeps links to git's files."""
        return not is_in_git_folder(place.path, self._rules.git_folders) and not kernel.is_read_only(place.descriptor)

    def _search_for_names(self, status: os.stat_result) -> set[str]:
        """One search serves the whole command, since the tracer sees each link that a command makes or moves."""
        if not self._has_searched:
            self._has_searched = True
            self.links.search(self._rules.root)
        return self.links.names_of(status)

    def _may_change_outside_names(self, path: str) -> bool:
        """A person may grant that. Package managers link a dependency's files to their stores."""
        if path in self._rules.granted:
            return True
        installs = self._rules.installs or self._rules.holds_installs
        return installs and self._judge.rule(path, "change", is_folder=False).action != "save"

    def _is_own(self, path: str, status: os.stat_result | None) -> bool:
        """Whether the path is as the command itself left it."""
        if path in self._open:
            return self._holds(path, status)
        return path in self._left and self._left[path] == (status and file_stamp(status))

    def _holds(self, path: str, status: os.stat_result | None) -> bool:
        """Whether the command has that very file open. Someone may have put another in its place."""
        return path in self._open and status is not None and os.path.samestat(status, self._open[path].status)

    def _stays_open(self, change: Change, status: os.stat_result | None) -> bool:
        """Also begins to watch a file that was renamed or linked here while it is open."""
        if self._holds(change.path, status):
            return True
        if status is None or not stat.S_ISREG(status.st_mode):
            return False
        if (change.status and os.path.samestat(status, change.status)) or not kernel.has_writers(change.path):
            return False
        self._watch(change.path, change.path, status)
        return bool(kernel.has_writers(change.path))  # It may have been closed before the watch began.

    def _log_writing(self, logged: list[Change], new: list[Change], to_save: set[str]) -> None:
        if len(logged) == len(new) == 1 and _is_plainly_new(new[0]):
            # The commonest write, with nothing to save.
            self._append([Writing(os.fsencode(new[0].path), _ABSENT)])
            self._results.pop(new[0].path, None)
            return
        befores: dict[str, Before] = {}
        try:
            saving = self._within_limit([change for change in new if change.path in to_save])
            for change in new:
                if change.path not in befores:
                    befores |= self._befores(change, is_saved=change.path in saving)
            paths = dict.fromkeys([*befores, *(change.path for change in logged if change.path not in self._open)])
            records: list[Record] = [Writing(os.fsencode(path), befores.get(path)) for path in paths]
            # A database's other files are saved along with it, though this call leaves them alone.
            others = befores.keys() - {change.path for change in logged}
            stamps = {path: (status := status_of(path)) and file_stamp(status) for path in others}
            self._append(records + [Written(os.fsencode(path), stamp) for path, stamp in stamps.items()])
            self._left.update(stamps)
            for path in befores:
                self._results.pop(path, None)  # Another has written since, so that link is still needed.
        except BaseException:
            for before in befores.values():
                if before.saved:
                    self.saver.discard(before.saved)
            raise

    def _within_limit(self, changes: list[Change]) -> set[str]:
        """The paths to save. One call's files fit together or not at all."""
        files = {change.path: change.status for change in changes}
        for change in changes:
            if database := self._unsaved_database(change):
                files |= files_of(database)
        sizes = {path: status.st_size for path, status in files.items() if status and stat.S_ISREG(status.st_mode)}
        if not sizes:
            return set(files)
        largest = max(sizes, key=sizes.__getitem__)
        if self.saver.fits(largest, sum(sizes.values())):
            return set(files)
        if self.saver.answer == "refuse":
            raise self._refusal("unsaved", largest)
        return set()

    def _unsaved_database(self, change: Change) -> str | None:
        database = database_of(change.path, change.status)
        if database is None or self._is_own(database, status_of(database)):
            return None
        return database

    def _befores(self, change: Change, *, is_saved: bool) -> dict[str, Before]:
        try:
            database = is_saved and self._unsaved_database(change)
            if database:
                return {change.path: _ABSENT} | save_database(database, self.saver)
            return {change.path: self._before(change, is_saved=is_saved)}
        except PermissionError:
            raise self._refusal("unsaved", change.path, errno.EACCES) from None
        except OSError:
            raise self._refusal("unsaved", change.path, errno.ENOSPC) from None

    def _before(self, change: Change, *, is_saved: bool) -> Before:
        path, status = change.path, change.status
        if status is None:
            return _ABSENT
        stamp = file_stamp(status)
        if stat.S_ISDIR(status.st_mode):
            return Before("folder", stamp)
        if stat.S_ISLNK(status.st_mode):
            try:
                return Before("link", stamp, target=os.readlink(os.fsencode(path)))
            except FileNotFoundError:
                raise TryAgain from None
        if not stat.S_ISREG(status.st_mode):
            return Before("special", stamp)
        if not is_saved:
            return Before("file", stamp)
        if change.is_dropped:
            return Before("file", stamp, self.saver.link_or_copy(path, status))
        return Before("file", stamp, self.saver.copy(path, status))

    def _watch(self, reach: str, path: str, status: os.stat_result, *, is_just_opened: bool = False) -> None:
        earlier = self._open.get(path)
        watch = self._shared.open.watch(reach, path, self, is_just_opened=is_just_opened)
        held = self._open[path] = _Held(watch, status)
        if earlier and earlier.watch != held.watch:
            self._shared.open.forget(earlier.watch, path, self)

    def _closed(self, path: str) -> Written:
        """What someone has put in the file's place is not the command's."""
        status = status_of(path)
        if not self._holds(path, status):
            status = self._open[path].status
        return self._written(path, status)

    def _written(self, path: str, status: os.stat_result | None) -> Written:
        is_shared = False
        if held := self._open.pop(path, None):
            is_shared = self._shared.open.was_closed_by_another(held.watch)
            self._shared.open.forget(held.watch, path, self)
        stamp = self._left[path] = status and file_stamp(status)
        if path in self._results:
            self.saver.drop_result(self._results.pop(path))
        if status and stat.S_ISREG(status.st_mode) and holds_git_state(path, self._rules.git_folders):
            self._results[path] = self.saver.link_result(path, status)
        return Written(
            os.fsencode(path), stamp, self._results.get(path, ""), self._contents.of(path, status), is_shared
        )

    def _append(self, records: Sequence[Record]) -> None:
        if not records:
            return
        data = b"".join(map(encode, records))
        try:
            written = os.write(self._log, data)
        except OSError:
            raise kernel.failure(errno.ENOSPC) from None
        if written < len(data):
            # Half a record would make all later ones unreadable.
            os.ftruncate(self._log, os.fstat(self._log).st_size - written)
            raise kernel.failure(errno.ENOSPC)

    def _refusal(self, kind: str, path: str, error: int = errno.EROFS) -> OSError:
        self._note(Denial(kind, path))  # type: ignore[arg-type]
        return kernel.failure(error)

    def _note(self, denial: Denial) -> None:
        # A formatter opens every file, and those must leave room for the real refusals.
        if len(self._denials) < (MAX_DENIALS // 2 if denial.is_only_opened else MAX_DENIALS):
            self._denials[denial] = None


def _is_plainly_new(change: Change) -> bool:
    """Making a database's side file changes the database too."""
    return change.status is None and not change.path.endswith(SIDE_FILES)
