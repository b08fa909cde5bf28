"""Skills: the repository's trusted ones, and the person's own."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.markdown_files import UNTRUSTED, Document, entries, inert, named, read_markdown
from sentinel_tui.agents.protocol import Setup

SKILL_LIMIT = 100
MAX_SKILL = 200_000
OWN_FOLDERS = (".agents/skills", ".claude/skills")


class Skill(Struct, frozen=True):
    """A SKILL.md."""

    name: str
    file: Path
    """Where the agent can read it, and the files beside it."""
    document: Document

    @classmethod
    def parse(cls, file: Path, text: str) -> "Skill":
        document = Document.parse(text)
        return cls(document.line("name", 64) or " ".join(file.parent.name.split())[:64], file, document)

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


def trusted_text(agent_setup: AgentSetup, path: str) -> str:
    """The trusted copy of a Markdown file of the tree, or ''."""
    copy = agent_setup.path(path)
    return read_markdown(copy, Path("/"), MAX_SKILL) if copy else ""


def trusted_skills(agent_setup: AgentSetup, root: Path) -> list[Skill]:
    paths = [item.path for item in agent_setup.of_kind("skill")]
    return [Skill.parse(root / path, text) for path in paths if (text := trusted_text(agent_setup, path))]


def own_skills(home: Path) -> Iterator[Skill]:
    for skills in OWN_FOLDERS:
        for folder in entries(home / skills):
            for file in named(folder, "SKILL.md"):
                yield Skill.parse(file, read_markdown(file, Path("/"), MAX_SKILL))


def instructions_and_skills(setup: Setup, agent: str) -> str:
    """The repository's instructions and its list of trusted skills, or ''."""
    skills = skills_text(trusted_skills(setup.agent_setup, setup.root))
    return "\n\n".join(filter(None, (instruction_text(setup.root, setup.cwd, agent), skills)))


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
