"""Answers a JSON list of questions with a `Radius` on each line. As a process, it can be ended if a parser spins."""

import json
import sys
from collections.abc import Callable

from sentinel_tui.policy.radius.effects import Radius
from sentinel_tui.policy.radius.migrations import migration_radius
from sentinel_tui.policy.radius.pipelines import pipeline_radius, pipeline_summary

READERS: dict[str, Callable[..., Radius]] = {
    "migration": migration_radius,
    "pipeline": lambda *arguments: Radius(pipeline_radius(*arguments), []),
    "summary": lambda *arguments: Radius(pipeline_summary(*arguments), []),
}

for name, *arguments in json.load(sys.stdin):
    try:
        radius = READERS[name](*arguments)
    except Exception as error:
        # A fault in a parser must not take the question away from the person.
        radius = Radius([f"Not parsed, so its effects are not known ({type(error).__name__})."], [])
    print(json.dumps(radius), flush=True)
