"""The packages that a change to a manifest adds."""

import re
from collections.abc import Iterator
from fnmatch import translate
from functools import cache

from sentinel_tui.clipping import name_some
from sentinel_tui.policy.ecosystems import Ecosystem, ecosystems
from sentinel_tui.policy.manifest_names import INDIRECT, declared_in
from sentinel_tui.review.care_types import MAX_NAMED, Concern, Versions

_IN_REQUIREMENTS_FOLDER = re.compile(r"(^|/)requirements/[^/]+\.(txt|in)$")


def dependency_concerns(versions: Versions) -> Iterator[Concern]:
    """A new version of a package that was there already is no concern."""
    ecosystem = _ecosystem_of(versions)
    if not ecosystem:
        return
    before, after = (
        {name.removesuffix(INDIRECT) for name in declared_in(ecosystem, versions.name, text)}
        for text in (versions.before, versions.after)
    )
    new = sorted(after - before)
    if new:
        noun = "dependency" if len(new) == 1 else "dependencies"
        line = next((number for number, text in versions.new_lines() if new[0].lower() in text.lower()), 0)
        yield Concern("dependency", f"New {noun}: {name_some(new, MAX_NAMED)}", line=line)


def _ecosystem_of(versions: Versions) -> Ecosystem | None:
    name = versions.name
    if _IN_REQUIREMENTS_FOLDER.search(versions.file.path):
        name = "requirements.txt"
    return next((ecosystem for pattern, ecosystem in _manifest_patterns() if pattern.match(name)), None)


@cache
def _manifest_patterns() -> list[tuple[re.Pattern[str], Ecosystem]]:
    return [(re.compile("|".join(map(translate, each.manifests))), each) for each in ecosystems() if each.manifests]
