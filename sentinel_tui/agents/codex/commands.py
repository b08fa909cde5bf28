"""Prompts for the commands that belong to Codex's own screen, which its server does not run."""

from sentinel_tui.agents.templates import Template

COMMANDS = {
    "init": Template(
        "Look through this repository, then write a short AGENTS.md at its top for the agents that will work here:"
        " where things are, how to build, test and lint, and the conventions of its code and commits."
        " State only what you found. If the file exists, keep what it says and add only what is missing.",
        "write an AGENTS.md for this repository",
    ),
    "review": Template(
        "Review code, and change nothing. Unless something else is named below, review the uncommitted changes,"
        " untracked files included. List the bugs that they bring, worst first, each with its file, its line and"
        " the case in which it goes wrong. If you find none, say so.",
        "have Codex look for bugs in the uncommitted changes, or in what you name",
    ),
}
