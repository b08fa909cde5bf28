"""Asks about git's hooks and hook runners where they could read a secret that their command is given.

All of a command's programs share its files, and can read each other's variables.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from sentinel_tui.policy.git_call import git_call
from sentinel_tui.policy.network_commands import holds_credential
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.sandbox_access import opening_rule, runs_code
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.git import git_folders, top_of
from sentinel_tui.repo.git_config import config_of, path_in_setting
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.git_lfs import is_stock_hook
from sentinel_tui.shell.types import Segment

WITH_CREDENTIALS = "with hooks that can read its command's credentials"
_WHY = "It runs this repository's hooks or scripts, which could read the credentials that this command is given."
_OF_MOST_COMMANDS = {"reference-transaction", "post-index-change"}
_OF_A_CHECKOUT = {"post-checkout", "post-merge"}
_RUN_FEW_HOOKS = set("add stage rm mv reset branch tag stash clean apply fetch ls-remote remote config".split())
_GH_CHECKS_OUT = lazy(r"gh (co|pr (checkout|co)|repo sync|issue develop|pr (merge|close) .*(-d|--delete-branch))\b")


def hooks_beside_secrets(
    git_tools: Sequence[Segment], openers: Sequence[Segment], revealed: Collection[str], locations: Locations
) -> Wanted:
    """`git_tools` are the segments that change `.git`, which are not asked about as other code is."""
    if not git_tools or not any(_exists(each, locations) for each in revealed):
        return {}
    wanted = {}
    for segment in git_tools:
        # A secret that was granted to `git commit` was meant for its hooks. gh's token was not.
        is_anothers = segment.words[0] == "gh" or any(each.span != segment.span for each in openers)
        if is_anothers and _runs_repository_code(segment, locations):
            wanted[Requirement("run", _WHY, segment.span, opening_rule(WITH_CREDENTIALS, segment), "opening")] = segment
    return wanted


def _exists(secret: str, locations: Locations) -> bool:
    if secret.startswith("$"):
        return secret[1:] in locations.exported
    return holds_credential(secret)


def _runs_repository_code(segment: Segment, locations: Locations) -> bool:
    if segment.words[0] in ("gh", "glab"):
        checks_out = _GH_CHECKS_OUT.match(" ".join(("gh", *segment.words[1:])))
        return bool(checks_out and _hooks(segment.folder, locations) & (_OF_A_CHECKOUT | _OF_MOST_COMMANDS))
    if segment.words[0] != "git" or segment.grade == "opaque":
        return runs_code(segment)
    if segment.grade == "look":
        return False
    call = git_call(segment.arguments, segment.folder)
    hooks = _hooks(call.folder, locations)
    if call.subcommand == "push":
        hooks &= {"pre-push", *_OF_MOST_COMMANDS}
    elif call.subcommand in ("checkout", "switch", "restore"):
        hooks &= _OF_A_CHECKOUT | _OF_MOST_COMMANDS
    elif call.subcommand in _RUN_FEW_HOOKS:
        hooks &= _OF_MOST_COMMANDS
    return bool(hooks)


def _hooks(folder: str, locations: Locations) -> set[str]:
    """The names of those that git would run there."""
    top = str(top_of(Path(folder or locations.root)) or locations.root)
    settings = config_of(top, locations.home).values(r"core\.hookspath")
    named = [path_in_setting(each, top, locations.home) for each in settings]
    names = set()
    for each in named[-1:] or [f"{common}/hooks" for common in git_folders(f"{top}/.git")[-1:]]:
        for hook in Path(each).glob("*"):
            # husky installs every hook, and each runs the file of its name in the folder above.
            is_idle = each.endswith("/.husky/_") and not os.path.exists(hook.parent.parent / hook.name)
            if not (hook.suffix or is_idle or is_stock_hook(str(hook))):
                names.add(hook.name)
    return names
