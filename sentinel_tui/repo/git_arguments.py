"""Finds the subcommand among git's arguments."""

from collections.abc import Sequence

GLOBAL_OPTIONS_WITH_VALUE = (
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--super-prefix",
    "--config-env",
    "--attr-source",
    "--shallow-file",
)


def from_subcommand(arguments: Sequence[str]) -> list[str]:
    """The subcommand and all that follows it. Empty where there is none."""
    words = list(arguments)
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if option in GLOBAL_OPTIONS_WITH_VALUE:
            words = words[1:]
    return words
