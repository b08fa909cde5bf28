"""What a loop does about the package registries before it starts, while its person is still there."""

from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.hosts import listed, registry_gate
from sentinel_tui.policy.registries import Registry
from sentinel_tui.session.session import Session


async def settle_registries(session: Session, *, allows_all: bool) -> None:
    """Allows them as they are set now, and says what would wait. One that is changed later asks."""
    options, monitor = session.options, session.monitor
    if allows_all:
        await _allow(session, monitor.unheld_registries())
    if options.ask == "new" or options.exec is not None or options.team or options.sandbox is False:
        return  # There a package manager is asked about by its shape.
    waiting = "A download"
    if options.until and (needed := monitor.unheld_registries_of_check(options.until)):
        await _allow(session, needed)
        waiting = "Any other download"
        session.bus.notice(
            "info",
            f"The check runs a package manager, so what the repository declares may be installed from {_hosts(needed)}."
            " A new dependency still waits for you.",
        )
    if closed := monitor.unheld_registries():
        session.bus.notice(
            "info",
            f"{waiting} from {_hosts(closed)} would wait in the inbox."
            " To let package managers install what the repository declares, add --allow-registries.",
        )


async def _allow(session: Session, registries: list[Registry]) -> None:
    await session.minter.mint(Capability("gate", registry_gate(each), "person") for each in registries)


def _hosts(registries: list[Registry]) -> str:
    return listed(each.target for each in registries)
