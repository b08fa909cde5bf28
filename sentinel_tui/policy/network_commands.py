"""What a command's network programs require before it starts, where hosts are granted one by one."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from sentinel_tui.policy.dependencies import Dependencies
from sentinel_tui.policy.ecosystems import Ecosystem, ecosystem_of, starts
from sentinel_tui.policy.host_names import host_and_port, target_of_url, urls_in
from sentinel_tui.policy.hosts import BEYOND_UNDO, HostRules, for_host, holder_of
from sentinel_tui.policy.registries import Registries, folders_up_to_root, text_of
from sentinel_tui.policy.remotes import Remotes
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.network.connection import LOOPBACK_HOSTS
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import SEVERITY, Segment

BY_HOST = "It reaches only the hosts that are allowed for it."
ALLOWED_HOSTS = "with the hosts allowed for it"
ANY_HOST = "with any host, for its own connections"
CREDENTIALS = "with its credentials"
_CREDENTIALS_AFTER_GIT = "with its credentials, after git has changed the files"
_READ_TOKEN = "could read your registry's token."

_FETCHES = lazy(r"git (fetch|pull|ls-remote|remote (update|show|prune))( |$)")
_KEEPS_THE_FILES = ("add", "stage", "commit", "branch", "tag", "fetch", "push")
_GH_READ = "gh view|list|search"
_GIT_TRANSFERS = lazy(r"git (push|clone)( |$)")
_DOWNLOADS = lazy(r"(curl|wget|https?|xhs?|httpie|curlie|git clone)( |$)")
_CHANGES_REGISTRY = lazy(r"\S+ (publish|unpublish|upload|deprecate|dist-tag|owner|access|login|adduser|yank)( |$)")
_IGNORES_PROXY = lazy(
    r"(ssh|scp|sftp|rsync|mosh|ftp|nc|ncat|netcat|telnet|socat|ping|dig|nslookup|host|traceroute|whois"
    r"|psql|pg_\w+|createdb|dropdb|mysql\w*|mariadb\S*|redis-cli|mongo\w*|sqlcmd|cqlsh)( |$)"
)
_USES_PROXY = lazy(r"(git|gh|glab|aws|gcloud|gsutil|az|twine|flit|vercel|netlify|wrangler|fly|flyctl|heroku)( |$)")
_DATABASE_PORTS = {"psql": 5432, "pg_dump": 5432, "pg_restore": 5432, "mysql": 3306, "redis-cli": 6379}
_DEFAULT_PORTS = {
    **_DATABASE_PORTS,
    **dict.fromkeys(("ssh", "scp", "sftp", "rsync", "mosh"), 22),
    **dict.fromkeys(("createdb", "dropdb", "pg_isready", "pg_dumpall"), 5432),
    **dict.fromkeys(("mysqldump", "mysqladmin", "mariadb"), 3306),
    **dict.fromkeys(("mongo", "mongosh", "mongodump", "mongorestore"), 27017),
}
_PORT_IN_SHAPE = lazy(r"(?<=[ =:])\d{1,5}(?=[ :/]|$)")
_TOKEN = lazy(r"(?i)_auth|npmAuth|_password")
_WORKSPACE_FLAGS = ("--filter", "-F", "--package", "-p", "--workspace", "-w")


class NetworkPlan(Struct):
    """What one command's network programs need."""

    by_host: list[Segment] = []
    """Those that do not get the whole network. What follows takes the place of their shape's requirement."""
    requirements: dict[Requirement, Segment] = {}
    with_credentials: list[Segment] = []
    """Those of `by_host` that are given a credential, which the rest of the command could read too."""
    revealed: set[str] = set()
    """The variables and files in which a registry's address holds a login."""
    writes: list[str] = []
    """The manifests and lock files that a new dependency covers. Absolute."""
    installers: list[Program] = []
    readable: set[str] = set()
    """The folders that it fetches from."""

    def with_whole_network(self) -> "NetworkPlan":
        """What is left where another part opens the network to all. Each part is then asked about by its shape."""
        kept = {each: segment for each, segment in self.requirements.items() if each.kind == "dependency"}
        return NetworkPlan(requirements=kept, writes=self.writes)

    def covers(self, segment: Segment) -> bool:
        return any(each is segment for each in self.by_host)

    def add(self, segment: Segment, requirements: Sequence[Requirement]) -> None:
        self.requirements.update(dict.fromkeys(requirements, segment))


class NetworkFacts(Struct, frozen=True):
    """What is the same for all of a session's commands."""

    locations: Locations
    catalog: ProgramCatalog
    registries: Registries
    dependencies: Dependencies

    def has_credentials(self, segment: Segment) -> bool:
        """Whether the person has any of the credentials that its program is given."""
        said = " ".join(segment.words)
        for programs, credential in self.catalog.sandbox.credentials:
            if programs.match(said):
                paths = map(self.locations.absolute, credential.paths)
                if self.locations.exported.intersection(credential.variables) or any(map(holds_credential, paths)):
                    return True
        return False


def is_fetch(shape: str, words: Sequence[str]) -> bool:
    return bool(_FETCHES.match(" ".join(words))) or (words[0] == "gh" and shape.startswith(_GH_READ))


def manager_of(words: Sequence[str]) -> Ecosystem | None:
    """None for a publish, which the answer for the registries does not cover."""
    if _CHANGES_REGISTRY.match(" ".join(words)):
        return None
    return ecosystem_of(words)


def hosts_named(segment: Segment) -> list[str]:
    """`HOST:PORT` of each URL among its arguments."""
    urls = [url for word in segment.arguments if word for url in urls_in(word)]
    return [target for target in dict.fromkeys(map(target_of_url, urls)) if target]


def apply_denials(hosts: HostRules, segments: Sequence[Segment], profile: SandboxProfile | None) -> bool:
    """Holds a command to the deny rules for hosts, which only the proxy can do. Raises Refusal if it names one.

    Returns whether it took the whole network out of the profile, so that the proxy must give every other host.
    """
    if not hosts.has_denials:
        return False
    reaching = [each for each in segments if each.reaches and each.words]
    for segment in reaching:
        if _DOWNLOADS.match(" ".join(segment.words)) or profile is None:
            for target in hosts_named(segment):
                hosts.refuse_denied(target)
        if _IGNORES_PROXY.match(segment.words[0]):
            hosts.refuse_named(" ".join(filter(None, segment.arguments)))
    if profile is None:
        return False
    profile.host_ports = {port for port in profile.host_ports if not hosts.denial_of("localhost", port)}
    if not profile.network or any(_IGNORES_PROXY.match(each.words[0]) for each in reaching):
        return False
    profile.network, profile.installs = False, True
    return True


def guard_loopback(segments: Sequence[Segment], profile: SandboxProfile) -> None:
    """A program that has the network only for want of a proxy gets, of the host's ports, those that were approved."""
    reaching = [each for each in segments if each.reaches and each.words]
    programs = [each.words[0] for each in reaching if _IGNORES_PROXY.match(each.words[0])]
    if profile.network and programs:
        profile.guards_loopback = True
        profile.host_ports |= {_DEFAULT_PORTS[name] for name in programs if name in _DEFAULT_PORTS}
        profile.host_ports |= {int(port) for each in reaching for port in _PORT_IN_SHAPE.findall(each.shape)}


class NetworkPlanner:
    """Plans one command for one principal."""

    def __init__(
        self,
        facts: NetworkFacts,
        hosts: HostRules,
        has_whole_network: Callable[[Segment], bool],
        host_ports: Collection[int],
    ) -> None:
        """`has_whole_network` says whether a rule gives a segment that already. The host serves `host_ports`."""
        self._host_ports = host_ports
        self._facts = facts
        self._locations = facts.locations
        self._hosts = hosts
        self._has_whole_network = has_whole_network
        self._plan = NetworkPlan()
        self._has_checked_out = False

    def plan(self, segments: Sequence[Segment]) -> NetworkPlan:
        for group in _groups(segments):
            segment = group[0]
            self._has_checked_out |= _may_check_out(segment)
            ecosystem = manager_of(segment.words)
            if self._installs(ecosystem, segment):
                self._plan.installers.append(Program(segment.shape, segment.words))
            is_granted = any(map(self._has_whole_network, group))
            if ecosystem and is_granted:
                self._plan.add(segment, self._declared(ecosystem, segment))
            elif ecosystem:
                self._plan.by_host += [each for each in group if each.reaches]
                self._plan_manager(ecosystem, segment)
            elif self._reaches(segment) and not is_granted and self._can_go_by_host(segment):
                self._plan.by_host += group
                self._plan.add(segment, self._for_other(segment))
                if segment.words[0] != "git" and self._facts.has_credentials(segment):
                    self._plan.with_credentials.append(segment)
        return self._plan

    def _installs(self, ecosystem: Ecosystem | None, segment: Segment) -> bool:
        if ecosystem and (segment.reaches or starts(ecosystem.installs, segment.words)):
            return True
        return bool(self._facts.catalog.sandbox.installs.match(" ".join(segment.words)))

    def _reaches(self, segment: Segment) -> bool:
        acts = SEVERITY[segment.grade] > SEVERITY["look"]
        return segment.reaches or (acts and bool(self._facts.catalog.sandbox.network.match(" ".join(segment.words))))

    def _can_go_by_host(self, segment: Segment) -> bool:
        """A program that would not use the proxy can only be given the whole network."""
        said = " ".join(segment.words)
        if _IGNORES_PROXY.match(said):
            return local_database_port(segment) is not None
        return any(pattern.match(said) for pattern in (_USES_PROXY, _DOWNLOADS, _CHANGES_REGISTRY))

    # Package managers

    def _plan_manager(self, ecosystem: Ecosystem, segment: Segment) -> None:
        plan, hosts = self._plan, self._hosts
        named = self._facts.dependencies.named_by(ecosystem, segment)
        new = self._declared(ecosystem, segment, named)
        logins: set[str] = set()
        if segment.reaches and not segment.handed_on:
            logins = self._facts.registries.logins(ecosystem)
        plan.revealed |= logins
        has_credentials = bool(logins) or self._facts.has_credentials(segment)
        plan.add(segment, new)
        if not new and (has_credentials or starts(ecosystem.installs, segment.words)):
            plan.add(segment, hosts.for_registries(ecosystem, segment.folder, segment.span))
        if has_credentials:
            plan.with_credentials.append(segment)
            plan.add(segment, list(self._for_install_scripts(ecosystem, segment)))
        if segment.reaches or segment.words[:2] == ("uv", "run"):
            plan.add(segment, self._other_registries(ecosystem, segment))
        if new or hosts.approved_packages(ecosystem):
            adds = bool(named) and starts(ecosystem.adds, segment.words) and "pip" not in segment.words[:2]
            changes_manifest = adds or starts(ecosystem.tidies, segment.words)
            plan.writes += self._covered_files(ecosystem, segment, changes_manifest=changes_manifest)

    def _for_install_scripts(self, ecosystem: Ecosystem, segment: Segment) -> Iterator[Requirement]:
        """For a manager that is given a token. A rule is pinned to the scripts as they are before the command."""
        if segment.manifest_writer:
            yield Requirement("reach", f"The command writes its own install scripts, which {_READ_TOKEN}", segment.span)
        elif segment.manifest:
            yield _by_shape(CREDENTIALS, segment, f"Its install scripts {_READ_TOKEN}")
        if self._has_checked_out and ecosystem.may_fetch_declared(segment.words):
            why = f"git may first bring in other install scripts, which {_READ_TOKEN}"
            rule = Rule("opening", _CREDENTIALS_AFTER_GIT, by=holder_of(segment.shape, segment.words))
            yield Requirement("reach", why, segment.span, rule, "opening")

    def _declared(self, ecosystem: Ecosystem, segment: Segment, named: Sequence[str] = ()) -> list[Requirement]:
        names = list(named)
        is_tool = not ecosystem.may_fetch_declared(segment.words)
        if not is_tool:
            names += self._facts.dependencies.declared_for(ecosystem, segment, is_thorough=segment.reaches)
        return self._hosts.for_dependencies(
            ecosystem, list(dict.fromkeys(names)), segment.folder, segment.span, is_tool=is_tool
        )

    def _other_registries(self, ecosystem: Ecosystem, segment: Segment) -> list[Requirement]:
        """For the addresses on its command line, whether in an argument or in a variable."""
        own = segment.arguments[: len(segment.arguments) - len(segment.handed_on)]
        urls = urls_in(" ".join([segment.shape, *filter(None, own)]))
        if not urls:
            return []
        known = {url for each in self._facts.registries.of(ecosystem, segment.folder) for url in each.urls}
        requirements = []
        for url in urls:
            target = target_of_url(url)
            if target and url not in known:
                why = f"It names {url}, which is not one of the repository's registries. {BEYOND_UNDO}"
                requirements.append(for_host(target, holder_of(segment.shape, segment.words), why, segment.span))
        return requirements

    def _covered_files(self, ecosystem: Ecosystem, segment: Segment, *, changes_manifest: bool) -> list[str]:
        folders = folders_up_to_root(segment.folder, self._locations)
        paths = [f"{folder}/{name}" for folder in folders for name in ecosystem.locks]
        if changes_manifest:
            paths += self._facts.dependencies.manifests(ecosystem, segment)
            if any(flag in segment.words for flag in _WORKSPACE_FLAGS):
                paths += self._facts.dependencies.all_manifests(ecosystem)
        return [path for path in paths if within(path, self._locations.root) and not os.path.islink(path)]

    # Fetches, pushes and the rest

    def _for_other(self, segment: Segment) -> list[Requirement]:
        said, holder = " ".join(segment.words), holder_of(segment.shape, segment.words)
        targets = self._targets(segment)
        if is_fetch(segment.shape, segment.words) and segment.grade != "opaque":
            remotes = Remotes(self._locations)
            self._plan.readable.update(remotes.folders())
            shared = list(dict.fromkeys([*remotes.for_fetching(), *remotes.of_forges()]))
            requirements = [for_host(each, holder, span=segment.span) for each in targets if each not in shared]
            wanted = self._hosts.for_remotes([each for each in targets if each in shared], segment.span)
            if all(map(self._hosts.why_held, wanted)):
                return requirements + wanted
            return requirements + self._hosts.for_remotes(remotes.worth_asking(targets), segment.span)
        requirements = [for_host(target, holder, span=segment.span) for target in targets]
        if _DOWNLOADS.match(said) or segment.grade == "destroy":
            return requirements
        is_known = bool(targets) or segment.words[0] == "git"
        why = segment.why
        if not is_known:
            why = f"{why} It may reach any host. {BEYOND_UNDO}"
        return [_by_shape(ALLOWED_HOSTS if is_known else ANY_HOST, segment, why), *requirements]

    def _targets(self, segment: Segment) -> list[str]:
        """The hosts that it is known to reach. Any other is asked about when it connects."""
        said = " ".join(segment.words)
        if _FETCHES.match(said) or _GIT_TRANSFERS.match(said):
            return Remotes(self._locations).reached_by(segment.words)
        if segment.words[0] == "gh":
            return Remotes(self._locations).of_forges()
        port = local_database_port(segment)
        if port:
            return [f"localhost:{port}"]
        if _DOWNLOADS.match(said):
            named = (target_of_url(word) for word in segment.words[1:] if "://" in word)
            # A port of this machine is asked about only where a program outside the sandbox serves it.
            remote = [each for each in dict.fromkeys(named) if each and host_and_port(each)[0] not in LOOPBACK_HOSTS]
            return remote + [f"localhost:{port}" for port in segment.ports if port in self._host_ports]
        ecosystem = ecosystem_of(segment.words)
        if ecosystem and ecosystem.name != "Python":
            registries = self._facts.registries.of(ecosystem, segment.folder)
            return hosts_named(segment) or [each.target for each in registries]
        return []


def local_database_port(segment: Segment) -> int | None:
    """The port, for a database's client that is told to connect to this machine."""
    program = segment.words[0]
    if program not in _DATABASE_PORTS or None in segment.arguments:
        return None
    text = " ".join(filter(None, segment.arguments))
    found = _LOCAL_DATABASE.search(text)
    if not found:
        return None
    port = _DATABASE_PORT.search(text)
    return int(found["port"] or (port and port[1]) or _DATABASE_PORTS[program])


_LOCAL_DATABASE = lazy(
    r"(://([^/\s@]*@)?|(^| )(-h ?|--host[= ]|host=))(localhost|127\.0\.0\.1)(:(?P<port>[1-5]?\d{1,4}))?([/ ]|$)"
)
_DATABASE_PORT = lazy(r"(?:^| )(?:-[pP] ?|--port[= ]|port=)([1-5]?\d{1,4})(?: |$)")


def _groups(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Each program. One that reaches the network to run another, as `uvx` and `ssh` do, comes with that other."""
    group: list[Segment] = []
    for segment in segments:
        if segment.words:
            group.append(segment)
            if not (segment.handed_on and segment.reaches):
                yield group
                group = []
    if group:
        yield group


def _may_check_out(segment: Segment) -> bool:
    program, subcommand, *_ = *segment.words, ""
    return program == "git" and segment.grade != "look" and subcommand not in _KEEPS_THE_FILES


def _by_shape(opening: str, segment: Segment, why: str) -> Requirement:
    """A shape's own rule would give it the whole network, so "always" stores this one."""
    definition = segment.manifest or segment.definition
    rule = Rule(
        kind="opening",
        target=opening,
        by=holder_of(segment.shape, segment.words),
        script=definition.digest if definition else "",
    )
    return Requirement("reach", why, segment.span, rule, "opening", definition=definition, pins_manifest=True)


def holds_credential(path: str) -> bool:
    if path.endswith((".npmrc", ".yarnrc.yml")):
        return bool(_TOKEN.search(text_of(path)))
    return os.path.exists(path)
