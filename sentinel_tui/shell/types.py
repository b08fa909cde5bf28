"""The analyzer's results: segments, their grades, and the paths that they touch."""

from functools import lru_cache
from hashlib import sha256
from typing import Literal

from msgspec import Struct

Grade = Literal["look", "edit", "run", "reach", "opaque", "destroy"]
SEVERITY: dict[Grade, int] = {"look": 0, "edit": 1, "run": 2, "reach": 3, "opaque": 4, "destroy": 5}

Span = tuple[int, int]
Access = Literal["list", "read", "search", "name", "write", "mkdir", "delete", "variable"]
"""'name' hands the path to a program that may do anything with it. 'variable' reads one from the environment."""


def stricter(one: Grade, other: Grade) -> Grade:
    if SEVERITY[one] >= SEVERITY[other]:
        return one
    return other


class Search(Struct, frozen=True):
    """Which files beneath a folder a recursive reader opens."""

    hidden: bool = True
    ignored: bool = True
    untracked: bool = True
    follows_links: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    """A pattern that ends in `/` is for folders, any other for files."""
    as_words: bool = False
    """The names found become arguments, so an odd one could pass for a flag or for two names."""


class Touch(Struct, frozen=True):
    """A path or a variable that a segment uses, and how."""

    path: str
    """Absolute, with links resolved."""
    access: Access
    search: Search | None = None
    spelled: str = ""
    """The absolute path before its links were resolved, where that differs."""
    empties: bool = False
    """It is a redirection that replaces the file's content with nothing."""


class Definition(Struct, frozen=True):
    """The content of a script or task that a command runs by name. A rule is pinned to its digest."""

    name: str
    text: str
    files: tuple[str, ...]
    """Every file that decides the text, whether or not it exists."""
    runner: str = ""
    """The kind of task file. With none, the files are scripts."""
    tasks: tuple[str, ...] = ()
    cwd: str = ""
    sources: tuple[tuple[str, str], ...] = ()
    """The path and whole text of each file that defines the tasks, or of each script."""
    script_digest: str = ""
    """Where a script and a manifest are pinned together, the script's own hash, which leads the digest."""

    def joined(self, other: "Definition") -> "Definition":
        """One definition that holds the text of both."""
        text = "\n".join(filter(None, (self.text, other.text)))
        return Definition(self.name, text, self.files + other.files)

    @property
    def digest(self) -> str:
        return self.script_digest + _digest(self.text)


@lru_cache(8)
def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


class Segment(Struct):
    """One simple command of a compound, or its redirections."""

    span: Span
    grade: Grade
    shape: str
    """For an opaque segment, the exact text."""
    why: str
    touches: tuple[Touch, ...] = ()
    words: tuple[str, ...] = ()
    """The program, its subcommands and operands, then its flags one by one. Deny rules match these."""
    definition: Definition | None = None
    lasting: str = ""
    """What it does that no checkpoint takes back."""
    off_limits: bool = False
    reaches: bool = False
    """It needs the network, whatever its grade."""
    ports: tuple[int, ...] = ()
    """Where all that it reaches is this machine's loopback, the ports."""
    wider: tuple[str, ...] = ()
    """Other shapes whose rules hold for it too, such as its own without `--dry-run`."""
    spelled: str = ""
    """The exact text whose rule holds for it too."""
    handed_on: tuple[str, ...] = ()
    """For a wrapper, the program that it runs and its arguments. A deny rule may name them too."""
    denied_as: tuple[str, ...] = ()
    """Other shapes and texts whose deny rules hold for it, though their allow rules do not."""
    arguments: tuple[str | None, ...] = ()
    """The words after the program's name, in order. None for one that is only known at run time.

    `DIGITS` stands for a number or a hash.
    """
    folder: str = ""
    """Where it starts."""
    manifest: Definition | None = None
    """The manifests that it runs as code."""
    manifest_writer: str = ""
    """The whole command, where that also writes one of those manifests."""
    lifecycle: Definition | None = None
    """The scripts among them that a package manager runs by itself."""
    inner_deletions: tuple[Touch, ...] = ()
    """For a destroy that was found in opaque text, the paths that the text is seen to delete."""
    expansion: tuple["Segment", ...] = ()
    """For a git alias, what it runs. Deny and ask rules hold for these too."""
