"""What a loop does about the package registries before it starts, while its person is still there."""

from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.hosts import listed, registry_gate
from sentinel_tui.session.session import Session


async def allow_registries(session: Session) -> None:
    """For the registries as they are set now. One that is changed later asks, and so does a new dependency."""
    gates = [registry_gate(each) for each in session.monitor.unheld_registries()]
    await session.minter.mint(Capability("gate", gate, "person") for gate in gates)


def warn_of_closed_registries(session: Session) -> None:
    options = session.options
    if options.ask == "new" or options.exec is not None or options.team or options.sandbox is False:
        return  # There a package manager is asked about by its shape.
    closed = session.monitor.unheld_registries()
    if closed:
        session.bus.notice(
            "info",
            f"A download from {listed(each.target for each in closed)} would wait in the inbox."
            " To let package managers install what the repository declares, add --allow-registries.",
        )
