"""Keeps Python's garbage collector from searching what imports make, which lasts as long as the process."""

import gc
import sys

_modules_seen = 0


def collect_around_imports() -> None:
    """Turns the collector on, with imports hidden from it. Safe to call twice.

    Searching them adds half a second to the import of a provider's library, and later holds up a key for 60 ms.
    """
    if _freeze_after_import not in gc.callbacks:
        gc.callbacks.append(_freeze_after_import)
    gc.enable()


def _freeze_after_import(_phase: str, _about: object) -> None:
    global _modules_seen
    if len(sys.modules) > _modules_seen:
        _modules_seen = len(sys.modules)
        gc.freeze()
