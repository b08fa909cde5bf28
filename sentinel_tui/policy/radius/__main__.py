"""Answers a JSON list of questions with a line of findings each. As a process, it can be ended if a parser spins."""

import json
import sys
from collections.abc import Callable

from sentinel_tui.policy.radius.migrations import migration_radius
from sentinel_tui.policy.radius.pipelines import pipeline_radius, pipeline_summary

READERS: dict[str, Callable[..., list[str]]] = {
    "migration": migration_radius,
    "pipeline": pipeline_radius,
    "summary": pipeline_summary,
}

for name, *arguments in json.load(sys.stdin):
    try:
        findings = READERS[name](*arguments)
    except Exception as error:
        # A fault in a parser must not take the question away from the person.
        findings = [f"Not parsed, so its effects are not known ({type(error).__name__})."]
    print(json.dumps(findings), flush=True)
