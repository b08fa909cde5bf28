"""Which hosts a principal's commands may reach, and what reaching one would require."""

import ipaddress
import re
from collections.abc import Collection, Iterable, Sequence

from msgspec import structs

from sentinel_tui.policy.dependencies import is_among
from sentinel_tui.policy.ecosystems import Ecosystem
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.host_names import covers, host_and_port
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.manifest_names import INDIRECT
from sentinel_tui.policy.registries import Registries, Registry
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Refusal, Requirement
from sentinel_tui.sandbox.network.connection import LOOPBACK_HOSTS, host_target
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Span

MANAGERS = "package managers"
FETCHES = "fetches"
"""These stand in a host rule where a shape would."""
BEYOND_UNDO = "Undo cannot take back what is sent."
MAX_HOSTS_NAMED = 4
_ADD = "add the package "


class HostRules:
    """One principal's view of the host rules and of the dependencies approved in this session."""

    def __init__(
        self, registries: Registries, ledgers: Sequence[Contents], grants: Grants, open_gates: Collection[str]
    ) -> None:
        self._registries = registries
        self._grants = grants
        self._open_gates = open_gates
        self._rules = [rule for ledger in ledgers for rule in ledger.hosts]

    @property
    def has_denials(self) -> bool:
        return any(rule.action == "deny" for rule in self._rules)

    def denial_of(self, host: str, port: int) -> Rule | None:
        return next((rule for rule in self._rules if rule.action == "deny" and covers(rule.target, host, port)), None)

    def refuse_denied(self, target: str) -> None:
        """Raises Refusal if a deny rule covers `HOST:PORT`."""
        host, port = host_and_port(target)
        denial = self.denial_of(host, port or 0)
        if denial:
            raise Refusal(f"A deny rule forbids {denial.describe()}.", "Do not try it another way.")

    def refuse_named(self, text: str) -> None:
        """Raises Refusal if the arguments of a program that passes by the proxy hold a denied host."""
        words = set(re.split(r"[\s@:/=,]+", text.lower()))
        for rule in self._rules:
            host, port = host_and_port(rule.target)
            if (
                rule.action == "deny"
                and host in words
                and (host not in LOOPBACK_HOSTS or not port or str(port) in words)
            ):
                self.refuse_denied(rule.target)

    def why_held(self, requirement: Requirement, *, needs_port: bool = False) -> str:
        """For a requirement of the kind 'host'. With `needs_port`, only a rule that names the port counts."""
        if requirement.gate and requirement.gate in self._open_gates:
            return "You allowed its registry for this session."
        wanted = requirement.rule
        if wanted is None:
            return ""
        for target in _spellings(wanted.target, needs_port=needs_port):
            for by in ("", wanted.by):
                for rule in self._grants.rules(Rule("host", target, by=by)):
                    if rule.script in ("", wanted.script):
                        return f"The ledger allows {rule.describe()}."
        return ""

    def local_addresses(self, port: int, by: str) -> frozenset[str]:
        """The addresses that allow rules name together with this port."""
        addresses: set[str] = set()
        for host, named_port in self._allowed_for(by):
            if named_port == port and not self.denial_of(host, port):
                addresses.update(_addresses(host))
        return frozenset(addresses)

    def for_registries(self, ecosystem: Ecosystem, folder: str, span: Span | None = None) -> list[Requirement]:
        """The one answer that package managers share. Nothing, if it is held for this ecosystem's registries."""
        own = self._registries.of(ecosystem, folder)
        unheld = [each for each in own if self.is_unheld(each)]
        if not unheld:
            return []
        for other in self._registries.ecosystems_in_use():
            if other.name != ecosystem.name:
                unheld += filter(self.is_unheld, self._registries.of(other, folder))
        why = (
            f"Package managers would reach {listed(each.target for each in unheld)}, and write the dependency"
            " folders. Undo takes back neither a request nor an install."
        )
        if any(self._grants.rules(_registry_rule(each)) for each in unheld):
            why = f"A registry has changed since you approved it. {why}"
        return [Requirement("reach", why, span, _registry_rule(each), "host") for each in unheld]

    def unheld_in_use(self, folder: str) -> list[Registry]:
        """The registries of the repository's ecosystems that package managers may not use yet."""
        ecosystems = self._registries.ecosystems_in_use()
        return [each for one in ecosystems for each in self._registries.of(one, folder) if self.is_unheld(each)]

    def for_dependencies(
        self,
        ecosystem: Ecosystem,
        names: Sequence[str],
        folder: str,
        span: Span | None = None,
        *,
        is_tool: bool = False,
    ) -> list[Requirement]:
        """For those of the new packages that are not approved yet. A yes also opens their registries.

        No manifest records a tool that is fetched only to be run, as by `npx`, so "always" stores a rule for it.
        """
        rules = {}
        if is_tool:
            rules = {
                name: Rule("opening", f"to fetch and run {name} ({ecosystem.name})", by=MANAGERS) for name in names
            }
            names = [name for name in names if not self._grants.rules(rules[name])]
        approved = self.approved_packages(ecosystem)
        names = [name for name in names if not is_among(ecosystem, name, approved)]
        if approved:
            # Go lists what an approved package brings with it.
            names = [name for name in names if not name.endswith(INDIRECT)]
        if not names:
            return []
        names = [name.removesuffix(INDIRECT) for name in names]
        why = f"New dependency: {', '.join(names)}. Its code would be fetched and run, and undo cannot take that back."
        requirements = [
            Requirement("reach", why, span, rules.get(name), kind="dependency", gate=f"{_ADD}{name} ({ecosystem.name})")
            for name in names
        ]
        unheld = list(filter(self.is_unheld, self._registries.of(ecosystem, folder)))
        why = f"A yes also lets package managers reach {listed(each.target for each in unheld)}, and install."
        for registry in unheld:
            requirements.append(structs.replace(_registry_requirement(registry), why=why, span=span))
        return requirements

    def approved_packages(self, ecosystem: Ecosystem) -> set[str]:
        ending = f" ({ecosystem.name})"
        gates = [gate for gate in self._open_gates if gate.startswith(_ADD) and gate.endswith(ending)]
        return {gate[len(_ADD) : -len(ending)] for gate in gates}

    def for_remotes(self, targets: Sequence[str], span: Span | None = None) -> list[Requirement]:
        """The one answer that fetches share."""
        why = f"Fetches would reach the repository's remotes at {listed(targets)}. {BEYOND_UNDO}"
        return [Requirement("reach", why, span, Rule("host", target, by=FETCHES), "host") for target in targets]

    def is_unheld(self, registry: Registry) -> bool:
        """A denied one is not asked about."""
        host, port = host_and_port(registry.target)
        return not self.denial_of(host, port or 0) and not self.why_held(_registry_requirement(registry))

    def _allowed_for(self, by: str) -> list[tuple[str, int | None]]:
        usable = [rule for rule in self._rules if rule.action == "allow" and rule.by in ("", by) and not rule.sealed]
        return [host_and_port(rule.target) for rule in usable if self._grants.rules(rule)]


def for_host(target: str, by: str, why: str = "", span: Span | None = None) -> Requirement:
    """One shape's own answer for one host."""
    why = why or f"It would reach {shown_host(target)}. {BEYOND_UNDO}"
    return Requirement("reach", why, span, Rule("host", target, by=by), "host")


def holder_of(shape: str, words: Sequence[str]) -> str:
    """What a rule calls a program. A wrapper such as `uv run` has no shape of its own."""
    return shape_key(shape) or " ".join(words[:2])


def shown_host(target: str) -> str:
    return target.removesuffix(":443")


def listed(targets: Iterable[str]) -> str:
    shown = list(dict.fromkeys(map(shown_host, targets)))
    if len(shown) > MAX_HOSTS_NAMED + 1:
        return f"{', '.join(shown[:MAX_HOSTS_NAMED])} and {len(shown) - MAX_HOSTS_NAMED} more"
    return ", ".join(shown)


def _registry_rule(registry: Registry) -> Rule:
    return Rule("host", registry.target, by=MANAGERS, script=registry.digest)


def registry_gate(registry: Registry) -> str:
    """While it is open, package managers may use the registry."""
    return f"install from {registry.target} ({registry.digest[:16]})"


def _registry_requirement(registry: Registry) -> Requirement:
    return Requirement("reach", "", rule=_registry_rule(registry), kind="host", gate=registry_gate(registry))


def _spellings(target: str, *, needs_port: bool) -> list[str]:
    """The targets of the rules that cover `HOST:PORT`. A service of this machine must be named with its port."""
    host, port = host_and_port(target)
    if host in LOOPBACK_HOSTS:
        return [host_target(each, port) for each in LOOPBACK_HOSTS]
    if needs_port:
        return [target]
    return [target, host_target(host, None)]


def _addresses(host: str) -> list[str]:
    if host in LOOPBACK_HOSTS:
        return ["127.0.0.1", "::1"]
    try:
        return [str(ipaddress.ip_address(host))]
    except ValueError:
        return []
