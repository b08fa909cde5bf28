"""Says which secrets a copy or an archive lacks, since the program that made it may not."""

import os

from sentinel_tui.clipping import name_some
from sentinel_tui.sandbox.profile import SandboxProfile

MAX_NAMED = 5
_COPIERS = frozenset({"cp", "rsync", "tar", "bsdtar", "zip", "7z", "7za", "cpio", "ditto"})


def left_out_of_copies(profile: SandboxProfile, root: str) -> list[str]:
    """One sentence, or none."""
    hidden = sorted(profile.hidden - profile.revealed)
    if not hidden or _COPIERS.isdisjoint(os.path.basename(each.words[0]) for each in profile.programs):
        return []
    names = name_some([path.removeprefix(f"{root}/") for path in hidden], MAX_NAMED)
    return [f"The sandbox hid {names}, so a copy or an archive that this command made lacks that content."]
