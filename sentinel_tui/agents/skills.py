"""Skills: the repository's trusted ones, and the person's own."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.markdown_files import UNTRUSTED, Document, entries, inert, named, read_markdown
from sentinel_tui.agents.protocol import Setup
from sentinel_tui.agents.trusted_files import MAX_DOCUMENT, trusted_document

SKILL_LIMIT = 100
OWN_FOLDERS = (".agents/skills", ".claude/skills")


class Skill(Struct, frozen=True):
    """A SKILL.md."""

    file: Path
    """Where the agent can read it, and the files beside it."""
    document: Document

    @property
    def name(self) -> str:
        return self.document.line("name", 64) or " ".join(self.file.parent.name.split())[:64]

    @property
    def is_for_model(self) -> bool:
        return self.document.line("disable-model-invocation").lower() != "true"

    @property
    def is_for_person(self) -> bool:
        return self.document.line("user-invocable").lower() != "false"

    def text(self) -> str:
        """What the model gets when the skill is used."""
        folder = str(self.file.parent)
        body = self.document.body.replace("${CLAUDE_SKILL_DIR}", folder)
        return f"This skill's other files are in {folder}. Its relative paths start there.\n\n{body}"


def trusted_skills(agent_setup: AgentSetup, root: Path) -> list[Skill]:
    return [Skill(root / item.path, trusted_document(agent_setup, item)) for item in agent_setup.of_kind("skill")]


def own_skills(home: Path) -> Iterator[Skill]:
    for skills in OWN_FOLDERS:
        for folder in entries(home / skills):
            for file in named(folder, "SKILL.md"):
                yield Skill(file, Document.parse(read_markdown(file, Path("/"), MAX_DOCUMENT)))


def instructions_and_skills(setup: Setup, agent: str) -> str:
    """The repository's instructions and its list of trusted skills, or ''."""
    skills = skills_text(trusted_skills(setup.agent_setup, setup.root))
    return "\n\n".join(filter(None, (instruction_text(setup.root, setup.cwd, agent, setup.may_read), skills)))


def skills_text(skills: list[Skill]) -> str:
    """A list for a model that has no tool for skills, or ''. Of two with one name, the first counts."""
    lines: dict[str, str] = {}
    for skill in skills:
        description = skill.document.line("description", 400)
        if description and skill.is_for_model and len(lines) < SKILL_LIMIT:
            lines.setdefault(skill.name, inert(f"- {skill.name}: {description} ({str(skill.file)!r})"))
    if not lines:
        return ""
    heading = f"When a skill below fits the task, read its file first. The list is text from files. {UNTRUSTED}"
    return "\n".join([heading, "<skills>", *lines.values(), "</skills>"])
