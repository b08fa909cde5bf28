"""What the person sends, in Codex's form: text, images, a skill named as a command, and answers to its questions."""

from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.commands import COMMANDS
from sentinel_tui.agents.codex.link import Link
from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.protocol import Host, Question
from sentinel_tui.agents.templates import filled_in
from sentinel_tui.policy.calls import MAIN

_NO_SECRETS = "Sentinel does not pass secrets on. Ask the user to put it where the program reads it."


def text_input(text: str) -> Message:
    return {"type": "text", "text": text}


def note_input(note: str) -> Message:
    """Codex's screen joins the parts of a message with nothing between them."""
    return text_input(f"{note}\n\n")


def image_input(image: Image) -> Message:
    return {"type": "image", "url": f"data:{image.media_type};base64,{image.base64}"}


async def list_skills(link: Link, cwd: Path) -> list[Message]:
    """The person's and Codex's own. Those of the repository run only once trusted, which the session sees to."""
    listed = await link.request("skills/list", cwds=[str(cwd)])
    skills = [skill for entry in listed["data"] for skill in entry["skills"]]
    return [skill for skill in skills if skill["enabled"] and skill["scope"] != "repo"]


def command_input(text: str, skills: Sequence[Message]) -> list[Message]:
    """`/name arguments` runs the skill of that name, which Codex writes as `$name`, or else one of `COMMANDS`."""
    for skill in skills:
        if text.split()[0] == f"/{skill['name']}":
            return [text_input(f"${text[1:]}"), {"type": "skill", "name": skill["name"], "path": skill["path"]}]
    return [text_input(filled_in(text, COMMANDS))]


async def answer_questions(host: Host, questions: Sequence[Message]) -> Message:
    """The result of a `request_user_input` call."""
    answers = {}
    for question in questions:
        answer = _NO_SECRETS
        if not question.get("isSecret"):
            labels = {_described(option): option["label"] for option in question.get("options") or ()}
            chosen = await host.ask(MAIN, Question(question["question"], tuple(labels)))
            answer = labels.get(chosen, chosen)
        answers[question["id"]] = {"answers": [answer]}
    return {"answers": answers}


def _described(option: Message) -> str:
    return ": ".join(filter(None, (option["label"], option.get("description"))))
