"""Which prompts Claude Code must pass to its model as they are."""

import re
from collections.abc import Collection

_MENTION = re.compile(r"(?<![A-Za-z0-9])@\S")


def must_stay_text(prompt: str, commands: Collection[str]) -> bool:
    """Whether Claude Code would act on the prompt itself: read an `@path`, or run a command outside `commands`.

    Marking every prompt would be simpler, but a marked prompt goes without the list of the user's skills.
    """
    first = "".join(prompt.replace("\ufeff", " ").split(maxsplit=1)[:1])
    return bool(_MENTION.search(prompt)) or (first.startswith("/") and first[1:] not in commands)
