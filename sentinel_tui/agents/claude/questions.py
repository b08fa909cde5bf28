"""The two tools with which Claude Code turns to the person: its questions, and its plan."""

from typing import Any

from sentinel_tui.agents.protocol import Host
from sentinel_tui.agents.questions import answers_to
from sentinel_tui.policy.calls import MAIN

_NO_PLAN = "The agent wrote no plan file. Any plan that it has is in its replies above."


async def with_answers(host: Host, principal: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with which `AskUserQuestion` gives the model the person's answers."""
    texts = [asked["question"] for asked in arguments["questions"]]
    answers = await answers_to(host, principal, arguments["questions"])
    return arguments | {"answers": dict(zip(texts, answers, strict=True))}


async def plan_refusal(host: Host, principal: str, plan: str) -> str:
    """Why `ExitPlanMode` may not run, or '' once the person has approved the plan."""
    if principal != MAIN:
        return "Only the main agent can propose a plan. Put yours in your report."
    answer = await host.propose_plan(plan.strip() or _NO_PLAN)
    if answer.approved:
        return ""
    return answer.feedback or "The plan is not approved."
