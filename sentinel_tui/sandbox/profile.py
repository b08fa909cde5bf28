"""What policy tells the sandbox about one command. It is a plain value, and cheap to import."""

from msgspec import Struct

_USES_REMOTE = ("fetch", "pull", "push", "remote", "submodule")
_PLAIN_OPTIONS = ("--depth=", "--rebase=", "--force-with-lease=", "--filter=", "--jobs=", "GIT_TERMINAL_PROMPT=")
_REDIRECTS_GIT = ("=", "remotes/", "--refmap", "--upload-pack", "--receive-pack", "--exec", "--git-dir", "--stdin")


class Program(Struct, frozen=True):
    """A program that a command's own text starts."""

    shape: str
    words: tuple[str, ...]
    """Its name, subcommands and operands, then its flags."""

    @property
    def uses_remote(self) -> bool:
        """Whether it is git, moving remote-tracking refs just as the repository's settings say."""
        if self.words[0] == "gh":
            return True
        if self.words[0] != "git" or not set(self.words[1:2]).intersection(_USES_REMOTE):
            return False
        words = [word for word in (*self.shape.split(), *self.words) if not word.startswith(_PLAIN_OPTIONS)]
        return not any(sign in word for word in words for sign in _REDIRECTS_GIT)


class WorktreeUse(Struct, frozen=True):
    """The agent's worktrees during one call, by the absolute paths of their top folders."""

    tops: tuple[str, ...] = ()
    made: tuple[str, ...] = ()
    """Those of them that the call makes."""
    removed: tuple[str, ...] = ()


class SandboxProfile(Struct):
    """What a contained command may do beyond the sandbox's defaults."""

    is_sealed: bool = False
    """It sees only toolchains of the home folder, and changes neither the real tool caches nor others' temp files."""
    readable: set[str] = set()
    """Absolute paths outside the tree that it may read although it is sealed."""
    programs: tuple[Program, ...] = ()
    worktrees: WorktreeUse = WorktreeUse()
    network: bool = False
    guards_loopback: bool = False
    """Although it has the network, a connection to a port of the host other than `host_ports` is asked about."""
    host_ports: set[int] = set()
    """Of the host's loopback, for where nothing in the session listens on them."""
    proxies_loopback: bool = False
    """Its connections to loopback go to the proxy too, since it needs a port of the host and no tracer holds them."""
    revealed: set[str] = set()
    """Secrets and credentials that it may read: absolute paths, or `$NAME`."""
    revealed_in_history: set[str] = set()
    """Secrets whose values it may read in git's objects alone."""
    hidden: set[str] = set()
    """Secrets that its verdict counts on being unreadable, whether or not the path index found them."""
    forbidden: set[str] = set()
    """Those of `hidden` that a deny rule covers, so that no card offers them."""
    writable: set[str] = set()
    """Absolute paths that a person opened for it, in the tree or outside."""
    protected: set[str] = set()
    """Absolute paths that it may not change, even inside those."""
    writes_git: bool = False
    """A git program runs, and may change `.git` and any tracked file."""
    may_run_git: bool = False
    """Its code may run git: it is the main agent's and sealed, or is approved text that names git."""
    prunes_git: bool = False
    """A person let it drop git's unreachable objects and reflog entries."""
    only_git: bool = False
    """No program but git runs code."""
    makes_repository: bool = False
    """It runs `git init` or `git clone`."""
    removed_git_folders: set[str] = set()
    """The `.git` folders that it removes by name, once a person has agreed. Only for a traced command."""
    stashes_untracked: bool = False
    """git stores the untracked files, however large, and takes them out of the tree."""
    installs: bool = False
    """It may write the dependency folders."""
    installers: tuple[Program, ...] = ()
    """Without `installs`, these programs alone may, each once the session has agreed to its first write."""
    only_edits: bool = False
    """Its text names all that it changes, so each loss has been asked about."""
    losable: set[str] = set()
    """Absolute paths that it plainly changes. Where no checkpoint holds one, a person has accepted the loss."""
    is_strict: bool = False
    """Nobody approved this very code, so it changes no dependency folder and none of the user's tool caches."""
    scope: tuple[str, ...] | None = None
    """Absolute. Where given, only these, temp files and ignored files are writable. Else the after-check holds it."""
    withheld: tuple[str, ...] = ()
    """Absolute but in any letter case, and not writable even inside `scope`."""
    guards_gates: bool = False
    """A write to an unopened gate is refused, and not left to the after-check."""
    opened: tuple[str, ...] = ()
    """The gated paths that are open, absolute."""
    opened_under: tuple[str, ...] = ()
    """Absolute. Every gate at or under one of these is open."""
    defers_migrations: bool = False
    """Although gates are guarded, a migration is left to the after-check, which can then show its text."""

    @property
    def trusts_remotes(self) -> bool:
        """Whether what it leaves in remote-tracking refs counts as the repository's already, and is not judged."""
        return any(program.uses_remote for program in self.programs)

    @property
    def may_install(self) -> bool:
        """Whether it may write the dependency folders."""
        return (self.network or self.installs) and not self.is_strict

    @property
    def may_write_git(self) -> bool:
        return (self.writes_git or self.may_run_git) and not self.is_strict
