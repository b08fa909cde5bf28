"""Reads tasks, and turns an edit that names only a path into the real commit's edits to that path."""

import subprocess
from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One tool call. Its fields are the arguments of the built-in agent's tool."""

    tool: Literal["bash", "read", "edit", "write"]
    command: str | None = None
    path: str | None = None
    old: str | None = None
    new: str | None = None
    content: str | None = None

    def arguments(self):
        fields = msgspec.structs.asdict(self)
        return {name: value for name, value in fields.items() if name != "tool" and value is not None}

    def __str__(self):
        if self.tool == "bash":
            return self.command.splitlines()[0]
        return f"{self.tool} {self.path}"


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    project: str
    commit: str
    until: str
    calls: list[Step]
    prompt: str | None = None
    setup: list[str] | None = None
    preflight: dict[str, list[str]] | None = None

    @property
    def name(self):
        return self.project.rpartition("/")[2]


def read_tasks(file):
    return [msgspec.json.decode(line, type=Task) for line in file.read_text().splitlines() if line.strip()]


def completed(task, clone, temp_prefix):
    """The task with a prompt and whole edits. Its files in /tmp start with `temp_prefix`, so that no run shares one."""
    counts = Counter(step.path for step in task.calls if step.tool == "edit" and step.old is None)
    edits = {}
    for path, count in counts.items():
        before = _git(clone, "show", f"{task.commit}^:{path}")
        after = _git(clone, "show", f"{task.commit}:{path}")
        edits[path] = split_into_edits(before, after, count)
        if len(edits[path]) < count:
            raise ValueError(f"{task.name}: the commit changes too little of {path} for {count} edits.")
    steps = []
    for step in task.calls:
        if step.tool == "edit" and step.old is None:
            old, new = edits[step.path].pop(0)
            step = replace(step, old=old, new=new)
        elif step.tool == "write" and step.content is None:
            step = replace(step, content=_written(task, clone, step.path))
        elif step.tool == "bash":
            step = replace(step, command=step.command.replace("/tmp/", f"/tmp/{temp_prefix}"))
        steps.append(step)
    prompt = task.prompt or _git(clone, "log", "-1", "--format=%s", task.commit).strip()
    return replace(task, calls=steps, prompt=prompt)


def split_into_edits(before, after, count):
    """At most `count` pairs of old and new text which, made in order, turn `before` into `after`."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    hunks = [code[1:] for code in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if code[0] != "equal"]
    # A stop (i, j) is the file with its first i old lines replaced by the first j new ones.
    stops = [(old_end, new_end) for _, old_end, _, new_end in hunks]
    if len(stops) < count:
        for _, old_end, new_start, new_end in hunks:
            stops += [(old_end, line) for line in range(new_start + 1, new_end)]
        stops.sort()
    count = min(count, len(stops))
    chosen = [stops[(number + 1) * len(stops) // count - 1] for number in range(count)]
    versions = [old, *(new[:j] + old[i:] for i, j in chosen)]
    return [_unique_edit(first, second) for first, second in pairwise(versions)]


def _unique_edit(before, after):
    """The lines that differ, with enough lines around them that the old text occurs once."""
    shortest = min(len(before), len(after))
    head = tail = 0
    while head < shortest and before[head] == after[head]:
        head += 1
    while tail < shortest - head and before[-1 - tail] == after[-1 - tail]:
        tail += 1
    text = "".join(before)
    while True:
        head, tail = max(head - 1, 0), max(tail - 1, 0)
        old = "".join(before[head : len(before) - tail])
        if text.find(old) == text.rfind(old):
            return old, "".join(after[head : len(after) - tail])


def _written(task, clone, path):
    """The commit's file, or the least that compiles where the commit has none."""
    if _git(clone, "ls-tree", task.commit, "--", path):
        return _git(clone, "show", f"{task.commit}:{path}")
    if Path(path).suffix == ".go":
        return f"package {task.name}\n"
    return "\n"


def _git(clone, *words):
    return subprocess.run(["git", "-C", clone, *words], check=True, stdout=subprocess.PIPE).stdout.decode()
