"""Whether a git or gh command would run one of the repository's hooks."""

import os
from pathlib import Path

from sentinel_tui.policy.git_call import git_call
from sentinel_tui.repo.git import git_folders, top_of
from sentinel_tui.repo.git_config import config_of, path_in_setting
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.git_lfs import is_stock_hook
from sentinel_tui.shell.types import Segment

_OF_MOST_COMMANDS = {"reference-transaction", "post-index-change", "pre-auto-gc"}
_OF_A_CHECKOUT = {"post-checkout", "post-merge", *_OF_MOST_COMMANDS}
_RUN_ONLY = {
    **dict.fromkeys(
        "add stage rm mv reset branch tag stash clean apply update-ref fetch ls-remote remote config".split(),
        _OF_MOST_COMMANDS,
    ),
    **dict.fromkeys(("checkout", "switch", "restore"), _OF_A_CHECKOUT),
    "push": {"pre-push", *_OF_MOST_COMMANDS},
}
"""Any other subcommand may run any hook."""
_GH_CHECKS_OUT = lazy(r"(co|pr (checkout|co)|repo sync|issue develop|pr (merge|close) .*(-d|--delete-branch))\b")
_IS_REDIRECTED = lazy(r"^(?!git )| (-c=|--(config-env|exec-path|git-dir|work-tree|namespace)\b)")


def is_local_change(segment: Segment) -> bool:
    """Whether it is a git command that does more than read, on this machine."""
    return segment.words[:1] == ("git",) and segment.grade != "look" and not segment.shape.startswith("ssh ")


def is_redirected(git: Segment) -> bool:
    """Whether its shape has a variable, a path or an option that could make git run a program or work elsewhere."""
    return bool(_IS_REDIRECTED.search(git.shape))


def runs_hooks(segment: Segment, locations: Locations) -> bool:
    """Of the hooks that are installed now, by git's own settings."""
    if segment.words[:1] in (("gh",), ("glab",)):
        checks_out = _GH_CHECKS_OUT.match(" ".join(segment.words[1:]))
        return bool(checks_out and _installed(segment.folder, locations) & _OF_A_CHECKOUT)
    if not is_local_change(segment):
        return False
    call = git_call(segment.arguments, segment.folder)
    installed = _installed(call.folder, locations)
    if call.subcommand == "pull" and not any(value in ("i", "interactive") for _, value in call.flags):
        installed -= {"pre-commit", "pre-push"}
    return bool(installed & _RUN_ONLY.get(call.subcommand, installed))


def _installed(folder: str, locations: Locations) -> set[str]:
    top = str(top_of(Path(folder or locations.root)) or locations.root)
    config = config_of(top, locations.home)
    named = [path_in_setting(each, top, locations.home) for each in config.values(r"core\.hookspath")]
    names = set(config.values(r"hook\..*\.event"))
    for each in named[-1:] or [f"{common}/hooks" for common in git_folders(f"{top}/.git")[-1:]]:
        for hook in Path(each).glob("*"):
            # husky installs every hook, and each runs the file of its name in the folder above.
            is_idle = each.endswith("/.husky/_") and not os.path.exists(hook.parent.parent / hook.name)
            if not (hook.suffix or is_idle or is_stock_hook(str(hook))):
                names.add(hook.name)
    return names
