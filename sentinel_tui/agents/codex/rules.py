"""The user's own command rules. Codex sees only the rewritten command, so it is asked about the original here."""

import asyncio
import json
import shlex
import tomllib
from itertools import groupby
from pathlib import Path

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents.child import Child
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.protocol import AgentError, Setup

SYSTEM_FOLDER = Path("/etc/codex")
_SEPARATORS = ";&|()\n"
_SHELLS = ("bash", "sh", "zsh")


async def strictest_rule(command: str, setup: Setup) -> tuple[str, str]:
    """'forbidden', 'prompt' or '', and the rule in words. Raises AgentError if Codex cannot read the rules."""
    home = user_folder("codex", setup.environment)
    files = [path for folder in (SYSTEM_FOLDER, home) for path in sorted(folder.glob("rules/*.rules"))]
    required = _required_rules()
    if not (files or required):
        return "", ""
    check = [settings.program(), "execpolicy", "check", "--resolve-host-executables"]
    check += [f"--rules={path}" for path in files]
    found = {}
    for words in [["bash", "-lc", command], *await asyncio.to_thread(_simple_commands, command)]:
        for pattern, decision, why in required:
            given = [*(Path(word).name for word in words[:1]), *words[1:]]
            if any(_starts_with(each, pattern) for each in (words, given)):
                found[decision] = f"`{shlex.join(words[: len(pattern)])}`. {why}".strip()
        if not files:
            continue
        checker = await Child.start("Codex", [*check, "--", *words], setup.cwd, setup.environment)
        answer = await checker.stdout.read()
        if await checker.process.wait():
            raise AgentError(
                f"Codex could not check its rule files in {files[-1].parent}.", "Ask the user to mend them."
            )
        for match in json.loads(answer)["matchedRules"]:
            rule = match["prefixRuleMatch"]
            found[rule["decision"]] = f"`{shlex.join(rule['matchedPrefix'])}`. {rule.get('justification', '')}".strip()
    for decision in ("forbidden", "prompt"):
        if decision in found:
            return decision, found[decision]
    return "", ""


def _required_rules() -> list[tuple[list[list[str]], str, str]]:
    """An administrator's, which Codex's checker cannot be given: the choices for each word, the decision and why."""
    path = SYSTEM_FOLDER / "requirements.toml"
    try:
        return [
            (
                [word.get("any_of") or [word["token"]] for word in rule["pattern"]],
                rule["decision"],
                rule.get("justification", ""),
            )
            for rule in tomllib.loads(path.read_text()).get("rules", {}).get("prefix_rules", ())
        ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise AgentError(f"The rules in {path} cannot be read.", "Ask the user to mend them.") from error


def _starts_with(words: list[str], pattern: list[list[str]]) -> bool:
    return len(words) >= len(pattern) and all(word in choices for word, choices in zip(words, pattern, strict=False))


def _simple_commands(script: str) -> list[list[str]]:
    """Codex matches rules against each command of a plain list or pipeline, so this reads at least those."""
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    tokens = []
    try:
        for token in lexer:
            tokens.append(token)
    except ValueError:
        pass  # An odd quote, as in a heredoc. The commands before it still count.
    # What follows a heredoc's first line is text, and Codex matches nothing in it.
    heredoc = next((place for place, token in enumerate(tokens) if token.startswith("<<")), len(tokens))
    commands = []
    for is_separator, group in groupby(tokens[:heredoc], lambda token: bool(token) and not token.strip(_SEPARATORS)):
        if is_separator:
            continue
        words = list(group)
        commands.append(words)
        if len(words) == 3 and Path(words[0]).name in _SHELLS and words[1] in ("-c", "-lc"):
            commands += _simple_commands(words[2])
    return commands
