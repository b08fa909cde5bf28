"""The blast radius of the gated files that a run wrote, for its summary."""

from collections.abc import Collection

from sentinel_tui.cards.gate import MAX_FILES, file_text, gate_details
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.journal.events import Checkpointed, SummaryRow
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.session.session import Session


async def blast_radius_rows(session: Session, changed: Collection[str]) -> list[SummaryRow]:
    """Compares each gated file among `changed`, as it is now, with what it was before the run first changed it."""
    locations = session.monitor.locations
    gated = sorted(path for path in changed if gated_name(locations.absolute(path), locations))
    if not gated:
        return []
    await session.bus.flush()
    first_steps: dict[str, str] = {}
    for event in session.journal.events(session.id, only=Checkpointed):
        if isinstance(event, Checkpointed) and event.checkpoint.note.kind == "step":
            for change in event.checkpoint.changes:
                first_steps.setdefault(change.path, event.checkpoint.id)
    changes = []
    try:
        for path in gated[:MAX_FILES]:
            if path in first_steps:
                for _, before, _ in await session.timeline.texts(first_steps[path], first_steps[path], [path]):
                    changes.append((path, before, file_text(locations.absolute(path))))
    except HistoryError as error:
        return [SummaryRow("Blast radius", f"Not known. {error}")]
    new = [path for path, before, _ in changes if before is None]
    details = await gate_details([each for each in changes if each[1] != each[2]], locations, new=new, diffs=False)
    rows = [SummaryRow(detail.title, " ".join(detail.text.splitlines())) for detail in details]
    if gated[MAX_FILES:]:
        rows.append(SummaryRow("Gated files not examined", ", ".join(gated[MAX_FILES:])))
    return rows
