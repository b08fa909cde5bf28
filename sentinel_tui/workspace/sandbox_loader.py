"""Makes the sandbox for a workspace."""

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.backend_names import BACKEND_VARIABLE, BACKENDS, BackendName
from sentinel_tui.sandbox.sandbox import Sandbox
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.workspace.config import Config, load_config
from sentinel_tui.workspace.policy_loader import catalog_of
from sentinel_tui.workspace.workspace import Workspace


def build_sandbox(
    workspace: Workspace, locations: Locations, backend: BackendName | None = None, config: Config | None = None
) -> Sandbox:
    """The sandbox is not open yet."""
    return Sandbox(
        locations,
        state_folder=workspace.state / "sandbox",
        tree_id=workspace.history_folder.name,
        is_gated=lambda path, is_folder: bool(gates_of(locations).on(path, is_folder)),
        seal_settings=lambda: _seal_settings(workspace, config or load_config(workspace)),
        backend=backend or _backend_in_environment(workspace),
    )


def _backend_in_environment(workspace: Workspace) -> BackendName | None:
    named = workspace.environment.get(BACKEND_VARIABLE)
    if named and named not in BACKENDS:
        raise SessionError(f"{BACKEND_VARIABLE} is {named!r}. Set it to {' or '.join(BACKENDS)}.")
    return next((name for name in BACKENDS if name == named), None)


def _seal_settings(workspace: Workspace, config: Config) -> SealSettings:
    data = catalog_of(workspace).sandbox
    return SealSettings(data.toolchains, data.settings, data.caches, config.limits)
