"""What the tracer does about each write of one command. The monitor's profile decides; this applies it to a path."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from sentinel_tui.repo.build_output import is_builds_own, is_compiled
from sentinel_tui.repo.classify import is_secret_name, is_temp_name, why_protected_name
from sentinel_tui.repo.gates import MIGRATION, gates_with
from sentinel_tui.repo.git_index import GitIndex, index_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, folded, upwards, within, within_any
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.sandbox import git_writes
from sentinel_tui.sandbox.folder_facts import Folder, FolderFacts
from sentinel_tui.sandbox.gitdirs import control_file, overwrites_object
from sentinel_tui.sandbox.named_programs import NamedPrograms
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.profile import Program, WorktreeUse
from sentinel_tui.sandbox.remote_refs import RemoteRefs
from sentinel_tui.sandbox.temp_files import TempOwnership

MAX_SAVED_BYTES = 2 << 30
_STAGING_FOLDER = lazy(r"\w[\w.-]*-\d+\.[\w.+!]+")
Operation = Literal["create", "change", "remove"]
"""A rename removes its source, and creates or changes its target. A folder's rename does so for all beneath it."""


class WriteRuling(Struct, frozen=True):
    """What becomes of one write."""

    action: Literal["pass", "record", "save", "refuse"]
    """'pass' is not logged. 'record' is logged, and 'save' also keeps what was there."""
    denial: str = ""
    """For a refusal, the kind of `Denial` to report."""
    is_install: bool = False
    """It holds only for a process that the session lets install."""


PASS, RECORD, SAVE = WriteRuling("pass"), WriteRuling("record"), WriteRuling("save")
REFUSE = WriteRuling("refuse", "write")
_REFUSE_GIT = WriteRuling("refuse", "git")
_REFUSE_DEPENDENCY = WriteRuling("refuse", "dependency")


class WriteRules(Struct):
    """Plain data, which is sent to the tracer's process. Paths are absolute, and each stands for all beneath it."""

    root: str
    git_folders: tuple[str, ...] = ()
    max_saved_bytes: int = MAX_SAVED_BYTES
    """Past this much for one command, a write that needs saving waits for an answer."""
    checks_reads: bool = False
    """There are too many secrets to give each a mount, so the tracer asks `may_read` about each file that is opened."""
    covered: frozenset[str] = frozenset()
    """The `.env` files that have an `EnvCover` in their place."""
    home: str = ""
    secrets: frozenset[str] = frozenset()
    """Those of the tree that the command may not read."""
    revealed: frozenset[str] = frozenset()
    """The secrets that it was granted."""
    protected: frozenset[str] = frozenset()
    """The protected paths that have ordinary names, and Sentinel's own folders."""
    granted: frozenset[str] = frozenset()
    """What a person opened for the command."""
    named: frozenset[str] = frozenset()
    """What its text plainly changes or removes."""
    removed_git_folders: frozenset[str] = frozenset()
    """Those that a person agreed to remove."""
    worktrees: WorktreeUse = WorktreeUse()
    removed_admin_folders: frozenset[str] = frozenset()
    """Where git keeps the HEAD and index of the worktrees that the command removes."""
    may_remove_protected: bool = False
    """It may remove a protected file of a subfolder, since a person will be asked whether that stands."""
    runs_git: bool = False
    lists_git_writes: bool = False
    """In a git folder that it did not make, it may write only what `git_writes` lists."""
    prunes_git: bool = False
    trusted_fetch: tuple[Locations, tuple[Program, ...]] | None = None
    """Given where remote-tracking refs are not judged afterwards. Then only the git that the text names may set one."""
    guards_loopback: bool = False
    """It stands on the host's loopback, where each connection waits for the session's answer."""
    installs: bool = False
    holds_installs: bool = False
    """Each process's first write to a dependency folder waits for the session's answer."""
    gates: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    """The added kinds of gate, as in `Locations`. None where gates are left to the after-check."""
    opened: frozenset[str] = frozenset()
    """The gated paths that are open."""
    opened_under: frozenset[str] = frozenset()
    """Every gate at or under one of these is open."""
    defers_migrations: bool = False
    """While the command runs, its writes to migrations are left to the after-check."""
    scope: frozenset[str] | None = None
    """None where the Write scope is left to the after-check."""
    withheld: frozenset[str] = frozenset()
    """In folded case."""
    fixed: frozenset[str] = frozenset()
    """The mount points and the folders above them, each for itself alone. None can be moved or removed."""
    untrusted: tuple[str, ...] = ()
    """The folders that commands can write. A program in one is never taken for git."""
    temp: tuple[str, ...] = ()
    """For a sealed command, the temp folders. There it may change only what the session made."""
    temp_markers: str = ""
    """The folder that says what the session made."""
    opened_in_temp: frozenset[str] = frozenset()
    """What else it may change there: what a person granted, or a remote that it pushes to."""
    scratch: frozenset[str] = frozenset()
    """The folders where a sealed command's writes reach nothing of the machine's."""


class WriteJudge:
    """Lives in the tracer's process for as long as one command does. It is asked before each write."""

    def __init__(self, rules: WriteRules) -> None:
        self._rules = rules
        self._folders = FolderFacts(rules.root, rules.home, rules.git_folders)
        self._temp = TempOwnership(rules.temp_markers, rules.temp)
        self._made: set[str] = set()
        """The command's own new files, of those that it could not have changed had they been there before."""
        self.new_repositories: set[str] = set()
        """The git folders that the command has made."""
        self.remote_refs = RemoteRefs(rules.home, rules.untrusted)
        self.has_ended = False
        """The command has returned, so the writer is a job that it left behind."""
        self.starts_of: Callable[[int], Sequence[Start]] = lambda pid: ()
        """What a process and its ancestors have run. The tracer sets it."""

    def rule(self, path: str, operation: Operation, *, is_folder: bool, pid: int = 0) -> WriteRuling:
        """`path` is absolute, with links resolved in all but its last name. `pid` is the process that writes."""
        folder = self._folders.around(path, is_folder=is_folder)
        if folder is None:
            self.remote_refs.note_outside_write(path, is_folder=is_folder)
            return self._rule_outside(path)
        if path in self._rules.secrets or (self._rules.withheld and within_any(folded(path), self._rules.withheld)):
            return self._rule_on_withheld(path, pid)
        if folder.git_folder:
            return self._rule_in_git(path, operation, folder, pid)
        if within_any(path, self._rules.protected) and not self._is_git(pid):
            return REFUSE
        if folder.kind == "dependencies" and not self._is_tracked(path):
            if operation == "create" and is_folder and os.path.basename(path) == "node_modules":
                return RECORD  # A tool makes one inside a package to hold its cache.
            return self._rule_on_dependency(path, folder)
        if folder.kind == "built" and not self._is_tracked(path):
            return _rule_on_output(path, folder)
        if self._is_guarded_secret(path, is_folder=is_folder):
            return REFUSE
        # Stopping git part of the way would leave a checkout half done. The after-check judges what it wrote.
        if not self._may_write(path, operation, folder, is_folder=is_folder) and not self._is_git(pid):
            return REFUSE
        if folder.kind == "ambiguous" and is_compiled(path):
            return RECORD
        return SAVE

    def may_read(self, path: str) -> bool:
        """With `checks_reads`, it is asked before a file is opened, renamed or linked. False for a hidden secret."""
        return not within_any(path, self._rules.secrets)

    def _rule_outside(self, path: str) -> WriteRuling:
        """The mounts decide, apart from other programs' temp files."""
        rules = self._rules
        nearest = next((each for each in upwards(path) if each in rules.temp or each in rules.scratch), "")
        if nearest not in rules.temp or within_any(path, rules.opened_in_temp) or self._temp.may_write(path):
            return PASS
        return REFUSE

    def _rule_on_withheld(self, path: str, pid: int) -> WriteRuling:
        if path not in self._rules.secrets and self._is_git(pid):
            return SAVE
        return REFUSE

    def _rule_in_git(self, path: str, operation: Operation, folder: Folder, pid: int) -> WriteRuling:
        rules, git_folder = self._rules, folder.git_folder
        if folder.is_new_repository:
            self.new_repositories.add(git_folder)
            return SAVE  # Its hooks and settings are set aside after the step.
        if operation == "remove" and git_folder in rules.removed_git_folders:
            if path == git_folder:
                self._folders.forget(git_folder)
            return SAVE
        is_nested = not within_any(path, rules.git_folders) and git_folder != f"{rules.root}/.git"
        is_named = within_any(git_folder, rules.named - {rules.root})
        if (
            is_nested
            and operation == "remove"
            and (is_named or folder.kind == "ambiguous" or self._stands_alone(git_folder))
        ):
            return SAVE
        control = control_file(path, git_folder)
        is_open = rules.runs_git or git_folder in rules.granted or (is_nested and folder.kind == "ambiguous")
        if path == git_folder and not os.path.isdir(path):
            return REFUSE  # A `.git` file says where the git folder is.
        if operation == "change" and overwrites_object(path, git_folder) and not self._is_git(pid):
            return REFUSE
        if operation == "remove" and _is_unreadable_marker(path) and self._is_git(pid):
            return RECORD
        if is_open and self._is_listed_folder(folder) and not self._is_listed(path, git_folder, operation, pid):
            return REFUSE
        if not control:
            return SAVE if is_open else _REFUSE_GIT
        if is_open and path == f"{control}.lock":
            return SAVE
        # A new worktree or submodule gets these files from git.
        if is_open and self._folders.is_new(os.path.dirname(control)) and self._is_git(pid):
            return SAVE
        return REFUSE

    def may_link(self, path: str) -> bool:
        """Through a symbolic link in a git folder, a later write to the tree would change git's state."""
        folder = self._folders.around(path, is_folder=False)
        return folder is None or not self._is_listed_folder(folder)

    def _is_listed_folder(self, folder: Folder) -> bool:
        """Builds keep clones of their own in their output folders."""
        is_kept = bool(folder.git_folder) and not folder.is_new_repository and folder.kind != "ambiguous"
        return self._rules.lists_git_writes and is_kept

    def _is_listed(self, path: str, git_folder: str, operation: Operation, pid: int) -> bool:
        name = path.removeprefix(git_folder)
        words = git_writes.words_of_git(pid) if self._is_git(pid) else None
        if not self._rules.prunes_git and git_writes.prunes(name, words, is_removal=operation == "remove"):
            return False
        if self.has_ended and git_writes.is_of_paused_operation(name):
            return False  # Nothing would look over it again.
        sets_remote = git_writes.sets_remote_ref(name, is_removal=operation == "remove")
        if sets_remote and not self._may_set_remote(path, name, pid):
            return False
        return git_writes.is_listed(name, words)

    def _may_set_remote(self, path: str, name: str, pid: int) -> bool:
        if self._rules.trusted_fetch is None:
            return True
        locations, programs = self._rules.trusted_fetch
        named = NamedPrograms(programs, locations, lambda path: not within_any(path, self._rules.untrusted))
        starts = self.starts_of(pid)
        program, is_that_program = named.follow(starts)
        if not (program and is_that_program):
            # A reftable holds the branches too, which other code may set.
            self.remote_refs.are_doubted |= "/reftable/" in name
            return "/reftable/" in name
        self.remote_refs.are_doubted |= not self.remote_refs.is_plain(path, pid, program, starts)
        return True

    def _stands_alone(self, git_folder: str) -> bool:
        """False for a submodule's: the tree's own git would obey whatever a later command put in its place."""
        return os.path.isdir(git_folder) and not self._is_tracked(os.path.dirname(git_folder))

    def _rule_on_dependency(self, path: str, folder: Folder) -> WriteRuling:
        if self._rules.installs or self._folders.is_new(folder.top):
            return _rule_on_output(path, folder)
        if within_any(path, self._rules.named) or self._is_granted(path, folder.top):
            return SAVE
        if self._rules.holds_installs:
            # uv takes this lock for every run, also when there is nothing to install.
            return WriteRuling(_rule_on_output(path, folder).action, is_install=path != f"{folder.top}/.lock")
        return _REFUSE_DEPENDENCY

    def _is_guarded_secret(self, path: str, *, is_folder: bool) -> bool:
        """A new file with such a name holds nothing of the person's, and is left to the after-check."""
        if within_any(path, self._rules.secrets):
            return True
        if is_folder or is_secret_name(f"/.{path[len(self._rules.root) :]}") is False:
            return False
        if not self._is_own(path) and is_secret(path):
            return True
        self._made.add(path)  # Its content decided, and the command is about to change that.
        return False

    def _may_write(self, path: str, operation: Operation, folder: Folder, *, is_folder: bool) -> bool:
        """Whether it is clear of the protected names, the gates and the Write scope."""
        rules = self._rules
        relative = path[len(rules.root) :]
        is_output = folder.kind == "ambiguous"
        if operation == "remove" and rules.may_remove_protected and _is_protected_in_subfolder(relative):
            return True
        if self._is_staged_for_archive(path):
            return True
        if why_protected_name(f"/.{relative}"):
            return False
        # A link could stand in for a protected or gated folder.
        may_be_link = not is_folder and (operation == "create" or not os.path.isfile(path))
        if (is_folder or may_be_link) and why_protected_name(f"/.{relative}/"):
            return False
        if is_folder and (operation == "create" or self._folders.is_new(path)):
            return True
        if not is_output and not is_folder and self._is_gated(path, may_be_link=may_be_link):
            return self._is_temp_file(path)
        if rules.scope is None or within_any(path, rules.scope) or within_any(path, rules.granted):
            return True
        if self._folders.ignores(path, is_folder=is_folder) and not self._is_tracked(path):
            return True
        return self._is_temp_file(path)

    def _is_gated(self, path: str, *, may_be_link: bool) -> bool:
        rules = self._rules
        if rules.gates is None:
            return False
        gates, start = gates_with(rules.gates), len(rules.root) + 1
        if not (gates.on(path[start:]) or (may_be_link and gates.on(path[start:], True))):
            return False
        if path in rules.opened or path in rules.granted or within_any(path, rules.opened_under):
            return False
        if rules.defers_migrations and not self.has_ended and gates.on(path[start:]) == MIGRATION:
            return False
        # Opening a folder that merely holds gated files opens none of them.
        tops = [top for top in (*rules.opened, *rules.granted) if within(path, top)]
        return not any(gates.on(top[start:], True) for top in tops)

    def _is_granted(self, path: str, top: str) -> bool:
        """A grant for a folder above `top` was given for something else."""
        return any(within(path, each) and within(each, top) for each in self._rules.granted)

    def _is_temp_file(self, path: str) -> bool:
        """Whether the command made it, with a temp file's name or in a temp folder. What stays is judged later."""
        rules = self._rules
        folder, name = os.path.split(path)
        targets = [os.path.basename(each) for each in (*(rules.scope or ()), *rules.opened) if within(each, folder)]
        if is_temp_name(name, targets):
            return self._is_own(path)
        above = [each for each in upwards(folder) if self._folders.is_new(each)]
        return any(is_temp_name(os.path.basename(each), ()) for each in above)

    def _is_staged_for_archive(self, path: str) -> bool:
        """setuptools and `make dist` copy the project to a new NAME-VERSION folder. What stays is judged later."""
        rules = self._rules
        above = [each for each in upwards(os.path.dirname(path), rules.root) if self._folders.is_new(each)]
        if not above or not _STAGING_FOLDER.fullmatch(os.path.basename(above[-1])):
            return False
        # The after-check passes over what the command's text names.
        return rules.scope is None and not self.has_ended and not within_any(path, rules.named)

    def _is_own(self, path: str) -> bool:
        if not os.path.lexists(path):
            self._made.add(path)
        return path in self._made

    def _is_tracked(self, path: str) -> bool:
        return self._index.tracks(path[len(self._rules.root) + 1 :])

    @cached_property
    def _index(self) -> GitIndex:
        return index_of(self._rules.root)

    def _is_git(self, pid: int) -> bool:
        """Whether the writer is git itself, in a command that may run it."""
        if not self._rules.runs_git:
            return False
        try:
            program = os.readlink(f"/proc/{pid}/exe")
        except OSError:
            return False
        return os.path.basename(program) in ("git", "git-lfs") and not within_any(program, self._rules.untrusted)


def _is_protected_in_subfolder(relative: str) -> bool:
    """Such as `/web/.vscode/tasks.json`, but not `/.vscode/tasks.json`."""
    highest, _, rest = relative[1:].partition("/")
    if not rest or why_protected_name(f"/./{highest}/"):
        return False
    is_protected = why_protected_name(f"/./{rest}") or why_protected_name(f"/./{rest}/")
    return bool(is_protected)


def _rule_on_output(path: str, folder: Folder) -> WriteRuling:
    """A tool's marker says nothing of the files that were in the folder before it, or that somebody else put there."""
    try:
        is_older = folder.marked_at > os.lstat(path).st_mtime_ns
    except OSError:
        return RECORD
    if is_older or (folder.kind == "built" and folder.marked_at and not is_builds_own(path, folder.top)):
        return SAVE
    return RECORD


def _is_unreadable_marker(path: str) -> bool:
    """A partial clone's mark on a pack. git makes it private, so another user's cannot be saved, and never reads it."""
    return path.endswith(".promisor") and "/objects/pack/" in path and not os.access(path, os.R_OK)
