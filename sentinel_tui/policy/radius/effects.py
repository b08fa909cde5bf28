"""What one text of a migration does to a database."""

from typing import NamedTuple

from msgspec import Struct

from sentinel_tui.clipping import name_some

MAX_QUOTE = 100


class Radius(NamedTuple):
    """The blast radius of a change to one file."""

    lines: list[str]
    alarms: list[str]
    """Those of `lines` that say that data is dropped or rewritten."""


class MigrationEffects(Struct):
    """The tables that a migration touches, and what in it drops or rewrites data."""

    tables: list[str] = []
    alarms: list[str] = []
    """What drops or rewrites data."""
    doubts: list[str] = []
    """What could not be read."""

    def drops(self, what: str) -> None:
        self.alarms.append(f"Drops data: {quote(what)}")

    def rewrites(self, what: str) -> None:
        self.alarms.append(f"Rewrites data: {quote(what)}")

    def operation(self, name: str, *operands: str) -> None:
        """One of a framework's own operations. The frameworks name them much alike."""
        plain, what = name.lower().replace("_", ""), " ".join(filter(None, (name, *operands)))
        if plain in _DROPPING:
            self.drops(what)
        elif plain in _REWRITING:
            self.rewrites(what)


_DROPPING = frozenset(
    "deletemodel removefield droptable droptableifexists dropjointable dropcolumn dropcolumns dropschema"
    " dropschemaifexists droptimestamps removecolumn removecolumns removereference removereferences removebelongsto"
    " removetimestamps remove truncate truncatetables del delete deletedata deleteall destroyall".split()
)
_REWRITING = frozenset(
    "alterfield altercolumn changecolumn change alter modifydatatype mergecolumns update updateall updatedata"
    " updatecolumn updatecolumns loadupdatedata bulkupdate".split()
)


def quote(text: str) -> str:
    text = " ".join(text[: 10 * MAX_QUOTE].split())
    if len(text) <= MAX_QUOTE:
        return text
    return text[: MAX_QUOTE - 1] + "…"


def listed(names: list[str], most: int = 12) -> str:
    return name_some([quote(name) for name in dict.fromkeys(names)], most)
