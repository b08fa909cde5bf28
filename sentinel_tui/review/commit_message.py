"""A first draft of a commit's message, made with no model."""

import os
from collections.abc import Sequence

from sentinel_tui.checkpoints.hunks import ChangedFile
from sentinel_tui.clipping import name_some
from sentinel_tui.printable import printable
from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.repo.plain_files import read_plain_file
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.workspace.workspace import Workspace

MAX_NAMED = 3
MAX_TEMPLATE_BYTES = 10_000
_VERBS = {"added": "Add", "changed": "Update", "deleted": "Remove", "renamed": "Move"}


def suggested_message(workspace: Workspace, files: Sequence[ChangedFile]) -> str:
    """The person's `commit.template` if they have one, or else what happened to which files."""
    return template_of(workspace) or _subject(files)


def template_of(workspace: Workspace) -> str:
    ran = run_git(
        own_git_folder(workspace.root / ".git"),
        *("config", "--type=path", "--get", "commit.template"),
        user_config=True,
        environment=workspace.environment,
    )
    # A template in the tree may have been replaced by a link to a secret.
    path = os.path.realpath(workspace.root / os.fsdecode(ran.stdout).rstrip("\n"))
    if ran.returncode or is_secret(path):
        return ""
    return printable(read_plain_file(path, MAX_TEMPLATE_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n"))


def _subject(files: Sequence[ChangedFile]) -> str:
    verbs = {_VERBS[each.status] for each in files}
    verb = verbs.pop() if len(verbs) == 1 else "Update"
    names = list(dict.fromkeys(os.path.basename(each.path) for each in files))
    return printable(f"{verb} {name_some(names, MAX_NAMED)}", lines=False)
