"""Makes the sandbox for a workspace."""

from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.workspace.config import load_config
from sentinel_tui.workspace.policy_loader import catalog_of
from sentinel_tui.workspace.workspace import Workspace


def build_sandbox(workspace: Workspace, locations: Locations) -> Sandbox:
    """The sandbox is not open yet."""
    return Sandbox(
        locations,
        state_folder=workspace.state / "sandbox",
        tree_id=workspace.history_folder.name,
        is_gated=lambda path, is_folder: bool(gates_of(locations).on(path, is_folder)),
        seal_settings=lambda: _seal_settings(workspace),
    )


def _seal_settings(workspace: Workspace) -> SealSettings:
    data = catalog_of(workspace).sandbox
    return SealSettings(data.toolchains, data.settings, data.caches, load_config(workspace).limits)
