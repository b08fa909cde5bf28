"""One program's call, as every role sees it."""

from msgspec import Struct

from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.arguments import Arguments
from sentinel_tui.shell.files import Files
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.segment_builder import SegmentBuilder
from sentinel_tui.shell.tables import Program
from sentinel_tui.shell.types import Access, Search, Touch

COMPUTED = "One of its arguments is only known at run time."
BULK_DELETE = "It deletes every file that a pattern or a search finds."


class ProgramCall(Struct):
    """A call's table and arguments, and the builder that the roles add to."""

    program: Program
    arguments: Arguments
    builder: SegmentBuilder
    locations: Locations
    files: Files
    catalog: ProgramCatalog
    search: Search | None = None
    """What its flags make of a recursive search, once that is worked out."""

    def touch(self, path: str, access: Access, search: Search | None = None, *, rewrites: bool = True) -> list[Touch]:
        if path == "" or (path == "-" and (access == "read" or self.program.grade == "reach")):
            return []
        touches = self.files.touches(path, self.builder.cwd, access, search)
        if path.startswith("~/"):
            # Quoted or after `=`, the shell leaves it alone, but many programs do not.
            touches += self.files.touches(self.locations.home + path[1:], "/", access, search)
        if access in ("write", "mkdir", "delete"):
            for touch in touches:
                self.files.note(touch, rewrites=rewrites)
                if access == "mkdir":
                    self.files.made_folders.add(touch.path)
        self.builder.touches += touches
        return touches
