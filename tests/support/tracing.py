"""Runs real commands in a traced sandbox, and reads their write logs."""

import os
from contextlib import asynccontextmanager

import pytest

from sentinel_tui.repo.write_log import Ended, Writing, Written, read_records
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace
from tests.support.repo import GIT_ENVIRONMENT


class Log:
    """Paths are relative to the tree."""

    def __init__(self, folder, root):
        self.folder, self._root = folder, root

    def _of(self, kind):
        records = [record for record, _ in read_records(self.folder) if isinstance(record, kind)]
        return [(os.path.relpath(os.fsdecode(record.path), self._root), record) for record in records]

    @property
    def paths(self):
        return {path for path, _ in self._of(Writing)}

    @property
    def stamps(self):
        return {path: record.stamp for path, record in self._of(Written)}

    @property
    def has_ended(self):
        return any(isinstance(record, Ended) for record, _ in read_records(self.folder))

    def befores(self, path):
        return [record.before for each, record in self._of(Writing) if each == path and record.before]

    def saved(self, path):
        return self.folder / self.befores(path)[0].saved


class TracedBox:
    def __init__(self, sandbox, root, traces):
        self.sandbox, self.root, self._traces = sandbox, root, traces
        self._count = 0

    async def enter(self, command, profile=None, *, is_traced=True):
        self._count += 1
        self.log = Log(self._traces / str(self._count), self.root)
        folder = self.log.folder if is_traced else None
        return await self.sandbox.enter(command, self.root, profile or SandboxProfile(), folder)

    async def finish(self, sandboxed, timeout=120):
        ran = await process.run(
            sandboxed.argv,
            cwd=self.root,
            environment=sandboxed.environment,
            timeout=timeout,
            on_output=lambda text: None,
            popen=sandboxed.popen,
        )
        self.blocked = (await self.sandbox.leave(sandboxed, ran.output, ok=ran.exit_code == 0)).blocked
        return ran

    async def run(self, command, profile=None, **options):
        return await self.finish(await self.enter(command, profile, **options))

    async def works(self, command, profile=None, **options):
        ran = await self.run(command, profile, **options)
        assert ran.exit_code == 0, ran.output
        return ran.output


@asynccontextmanager
async def traced_box(root, environment, traces, on_waiting_write=None):
    variables = {**GIT_ENVIRONMENT, **environment}
    workspace = Workspace.find(root, variables)
    sandbox = build_sandbox(workspace, locations_of(workspace))
    sandbox.on_waiting_write = on_waiting_write
    try:
        why = await sandbox.open(variables)
        if not why and "write_tracing" not in sandbox.backend.features:
            pytest.skip(sandbox.why_untraced)
        if why := why or sandbox.why_untraced:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)
        yield TracedBox(sandbox, root, traces)
    finally:
        await sandbox.close()


def turn_off_sealing(monkeypatch):
    def fail(*_):
        raise OSError("a test turned off sealing")

    monkeypatch.setattr("sentinel_tui.sandbox.open_sandbox.OpenSandbox._ready_seal", fail)


def turn_off_tracing(monkeypatch):
    monkeypatch.setattr("sentinel_tui.sandbox.tracer.client._why_impossible", lambda: "a test turned that off")
