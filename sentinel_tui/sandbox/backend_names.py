"""The sandbox's back ends by name. It is cheap to import."""

from typing import Literal, get_args

BackendName = Literal["bubblewrap", "portable"]
BACKENDS: tuple[BackendName, ...] = get_args(BackendName)
"""The best comes first."""
BACKEND_VARIABLE = "SENTINEL_SANDBOX_BACKEND"
