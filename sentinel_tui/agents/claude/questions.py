"""The two tools with which Claude Code turns to the person: its questions, and its plan."""

from typing import Any

from sentinel_tui.agents.protocol import Host, Question
from sentinel_tui.policy.calls import MAIN

_NO_PLAN = "The agent wrote no plan file. Any plan that it has is in its replies above."


async def with_answers(host: Host, principal: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with which `AskUserQuestion` gives the model the person's answers."""
    answers = {asked["question"]: await host.ask(principal, _question(asked)) for asked in arguments["questions"]}
    return arguments | {"answers": answers}


async def plan_refusal(host: Host, principal: str, plan: str) -> str:
    """Why `ExitPlanMode` may not run, or '' once the person has approved the plan."""
    if principal != MAIN:
        return "Only the main agent can propose a plan. Put yours in your report."
    answer = await host.propose_plan(plan.strip() or _NO_PLAN)
    if answer.approved:
        return ""
    return answer.feedback or "The plan is not approved."


def _question(asked: dict[str, Any]) -> Question:
    labels = tuple(option["label"] for option in asked["options"])
    meanings = [f"{option['label']}: {option['description']}" for option in asked["options"]]
    return Question("\n".join([asked["question"], "", *meanings]), labels, allows_many=bool(asked.get("multiSelect")))
