"""What a running command can be held at for a card: a large write, a hidden file, a connection or an install."""

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy.reading import Reading
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.held_connections import HeldConnections
from sentinel_tui.session.held_secrets import HeldSecrets
from sentinel_tui.session.held_writes import HeldWrites
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.model_redaction import ModelRedaction
from sentinel_tui.session.step import Step
from sentinel_tui.session.worker import Worker
from sentinel_tui.workspace.rules.approvals import ApprovalStore


class HeldCalls:
    """Begins and ends all of them together, for each contained step."""

    def __init__(
        self,
        *,
        approvals: ApprovalStore,
        bus: EventBus,
        worker: Worker,
        approver: Approver,
        minter: Minter,
        sandbox: Sandbox,
        redaction: ModelRedaction,
    ) -> None:
        self._sandbox = sandbox
        self._writes = HeldWrites(monitor=approvals.monitor, bus=bus, approver=approver, minter=minter, sandbox=sandbox)
        self._connections = HeldConnections(
            approvals=approvals, bus=bus, worker=worker, approver=approver, minter=minter
        )
        sandbox.on_install = self._connections.may_install
        sandbox.on_connection = self._connections.decide
        self._secrets = HeldSecrets(
            approvals=approvals, bus=bus, worker=worker, approver=approver, minter=minter, redaction=redaction
        )
        sandbox.holds_env_files = True

    def begin(self, step: Step, reading: Reading) -> None:
        self._writes.begin(step)
        self._secrets.begin(step)
        self._connections.begin(step, reading)

    async def wait_for_job(self, step: Step) -> None:
        """Lets a job that the command leaves running ask for its hidden files, before the step ends."""
        await self._secrets.wait_for_job(step, lambda: self._sandbox.has_process(step.mark))

    async def end(self, step: Step) -> None:
        """Withdraws the step's cards."""
        self._writes.end(step)
        self._connections.end(step)
        await self._secrets.end(step)
