"""The hosts of the repository's remotes, and the host that one git or gh command talks to."""

import os
from collections.abc import Sequence

from sentinel_tui.policy.host_names import host_and_port, target_of_url
from sentinel_tui.repo.git_config import GitConfig, config_of
from sentinel_tui.repo.paths import Locations

_GITHUB = "github.com"


class Remotes:
    """As git's settings are now. Each host is `HOST:PORT`, and a remote that is a folder has none."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._config: GitConfig = config_of(locations.root, locations.home)

    def for_fetching(self) -> list[str]:
        return self._targets(self._config.values(r"remote\..*\.url"), "insteadof")

    def folders(self) -> list[str]:
        """The remotes that are repositories on this machine."""
        urls = self._config.values(r"remote\..*\.url")
        paths = [os.path.realpath(self._locations.absolute(url.removeprefix("file://"))) for url in urls]
        return [folder for path in paths for folder in (path, f"{path}/.git") if os.path.isdir(f"{folder}/objects")]

    def of_forges(self) -> list[str]:
        """What gh talks to."""
        hosts = [host_and_port(target)[0] for target in self.for_fetching()]
        targets = []
        for host in hosts or [_GITHUB]:
            targets.append(f"{host}:443")
            if host == _GITHUB:
                targets.append(f"api.{host}:443")
        return list(dict.fromkeys(targets))

    def worth_asking(self, needed: Sequence[str]) -> list[str]:
        """The hosts that one answer for fetches names: every remote's, and GitHub's API if that holds one."""
        targets = self.for_fetching()
        forges = self.of_forges()
        if any(host_and_port(target)[0] == _GITHUB for target in targets):
            targets += [each for each in forges if host_and_port(each)[0] in (_GITHUB, f"api.{_GITHUB}")]
        return list(dict.fromkeys([*targets, *(each for each in needed if each in forges)]))

    def reached_by(self, words: Sequence[str]) -> list[str]:
        """For `git fetch`, `pull`, `ls-remote`, `clone` and `push`. One that names no remote may use any."""
        operands = [word for word in words[2:] if not word.startswith("-")]
        is_push = words[1] == "push"
        names = [each.name[len("remote.") : -len(".url")] for each in self._config.matching(r"remote\..*\.url")]
        if operands and "--all" not in words and "--multiple" not in words and words[1] != "remote":
            names = operands[:1]
        urls = []
        for name in names:
            found = self._urls(name, "url") or [name]
            if is_push:
                found = self._urls(name, "pushurl") or found
            urls += found
        return self._targets(urls, "(push)?insteadof" if is_push else "insteadof")

    def _urls(self, remote: str, key: str) -> list[str]:
        return [each.value for each in self._config.settings if each.name == f"remote.{remote}.{key}"]

    def _targets(self, urls: Sequence[str], rewrite_key: str) -> list[str]:
        rewrites = self._config.matching(rf"url\..*\.{rewrite_key}")
        targets = []
        for url in urls:
            fitting = [each for each in rewrites if url.startswith(each.value)]
            if fitting:
                longest = max(fitting, key=lambda each: len(each.value))
                url = longest.name[len("url.") :].rpartition(".")[0] + url[len(longest.value) :]
            targets.append(target_of_url(url))
        return [target for target in dict.fromkeys(targets) if target]
