"""The verdicts that follow from an answer, from the lack of one, or from the state of the session."""

from collections.abc import Sequence

from msgspec import structs

from sentinel_tui.policy.inbox_answers import Pass, Rejection
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict

MAX_REASONS_TOLD = 3
_ATTEMPT_ENDED = "This attempt has ended after repeated refusals."


def refused_unjudged(reason: str, *, stops: bool = False) -> Verdict:
    """A refusal whose cause is not what the call would do."""
    return Verdict("refuse", "opaque", reason, is_judged=False, stops=stops)


GIVEN_UP = refused_unjudged("This attempt has ended after repeated refusals, or repeated calls that changed nothing.")
BUDGET_SPENT = refused_unjudged("The session's budget is spent.", stops=True)
INTERRUPTED = refused_unjudged("The turn ended before an answer.")
MESSAGE_FIRST = structs.replace(
    refused_unjudged("Not run, so that the agent reads your message first."),
    told=(
        "This did not run, because the user has sent a new message. Read it, then make the call again if it still fits."
        " If you are a sub-agent, stop now and report how far you got."
    ),
)


def failed(cause: str, *, stops: bool) -> Verdict:
    """Any error between a call and its start is a refusal."""
    return refused_unjudged(f"Sentinel could not clear this call, so it did not run. {cause}", stops=stops)


def asking_for(requirements: Sequence[Requirement]) -> Verdict:
    """Stands for a question that has no call behind it any more, such as a parked one."""
    return Verdict("ask", "run", "", requirements=tuple(requirements))


def approved(verdict: Verdict, reason: str, remembered: tuple[Rule, ...]) -> Verdict:
    """Credits an allowed call to the person whose answer allowed it."""
    return structs.replace(verdict, by="person", reason=reason, remembered=remembered)


def rejected(verdict: Verdict, message: str) -> Verdict:
    """The person said no, perhaps with a message for the model."""
    reason, advice = verdict.reason, "Do not try it another way."
    if message:
        reason, advice = f"You said: {message}", f"They said: {message}"
    told = f"The user rejected this, and it did not run. {advice}"
    return structs.replace(verdict, outcome="refuse", by="person", reason=reason, told=told)


def rejected_while_running(verdict: Verdict, message: str) -> Verdict:
    """The person said no to what a running command waited for."""
    advice = f"They said: {message}" if message else "Do not try it another way."
    return structs.replace(rejected(verdict, message), told=f"The user rejected it. {advice}")


def replaced(verdict: Verdict, command: str, told: str) -> Verdict:
    """The person wants another command to run instead."""
    reason = f"You changed it to: {command}"
    return structs.replace(verdict, outcome="refuse", by="person", reason=reason, told=told, replacement=command)


def passed_in_inbox(verdict: Verdict, answer: Pass) -> Verdict:
    reason = f"Approved from the inbox. {verdict.reason}"
    return structs.replace(verdict, outcome="allow", by="person", reason=reason, parked=answer.id)


def rejected_in_inbox(verdict: Verdict, answer: Rejection) -> Verdict:
    """It is the monitor's refusal, so that it counts toward ending an attempt that keeps asking."""
    return structs.replace(rejected(verdict, answer.message), by="monitor", parked=answer.id)


def unanswered(verdict: Verdict, holds: str, advice: str) -> Verdict:
    """Nobody can answer now. `holds` says what the principal may do, and `advice` what it should do instead."""
    reasons = list(dict.fromkeys(requirement.why for requirement in verdict.requirements))
    why = " ".join(reasons[:MAX_REASONS_TOLD])
    return structs.replace(
        verdict,
        outcome="refuse",
        reason=f"{why} Nobody is here to approve it.",
        told=f"Refused, and nobody is here to approve it. {why} {holds} {advice}",
        awaits_answer=True,
    )


def told_after(verdict: Verdict, note: str) -> Verdict:
    """The same refusal, with a note in front of what the model hears."""
    return structs.replace(verdict, told=f"{note}\n{verdict.told or verdict.reason}")


def parked_as(verdict: Verdict, question: str) -> Verdict:
    return structs.replace(verdict, parked=question)


def ending_attempt(verdict: Verdict) -> Verdict:
    """The refusal after which the principal may make no more calls."""
    return structs.replace(verdict, reason=f"{verdict.reason} {_ATTEMPT_ENDED}", told="")
