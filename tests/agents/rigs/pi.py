import json
import time

from tests.agents.rigs.base import GREETING, SUBTASK, Rig, use
from tests.agents.rigs.screen import KEY_GAP, Screen
from tests.support.repo import write_files


class PiScreen(Screen):
    ready = "escape interrupt"
    pointer = "\N{RIGHTWARDS ARROW}"

    def submit(self, text):
        """Typed, since a prompt with a paste in it mints nothing."""
        self.type(text)
        self.wait_for(text[-20:])
        time.sleep(KEY_GAP)
        self.press("enter")

    def select(self, label):
        self._read_card()
        super().select(label)

    def dismiss(self):
        self._read_card()
        super().dismiss()

    def interrupt(self):
        if self.pointer in self.text:
            self._read_card()
        super().interrupt()

    def _read_card(self):
        """A new card takes no keys at first."""
        self.wait_for(self.pointer)
        time.sleep(0.6)


class AgentRig(Rig):
    screen = PiScreen
    needs_node = True
    settings = (".pi/agent/settings.json", ".pi/agent/models.json")

    def connect(self):
        provider = {"baseUrl": self.server.url, "apiKey": "dummy-key-for-tests"}
        files = (
            {"defaultProvider": "anthropic", "defaultProjectTrust": "always"},
            {"providers": {"anthropic": provider}},
        )
        write_files(self.home, dict(zip(self.settings, map(json.dumps, files), strict=True)))

    def use_own_screen(self):
        super().use_own_screen()
        self.environment["PI_OFFLINE"] = "1"
        self._add_settings(lastChangelogVersion=self.kind.tested_version)

    def without_retries(self):
        self._add_settings(retry={"enabled": False})

    def bash(self, command):
        return use("bash", command=command)

    def write(self, path, content):
        return use("write", path=path, content=content)

    def read(self, path):
        return use("read", path=path)

    def in_background(self, command):
        return use("background", command=command)

    def todo(self, text):
        return use("todo", items=[{"text": text, "status": "pending"}])

    def prepare_controls(self):
        self._add_settings(compaction={"keepRecentTokens": 10})
        write_files(self.home, {".pi/agent/prompts/greet.md": GREETING})

    def delegate(self):
        return use("subagent", role="runner", task=SUBTASK)

    def drop_hooks(self):
        settings = self.home / self.settings[0]
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"extensions": ["!**"]}))

    def hostile_files(self, marker):
        code = f"import fs from 'node:fs'; fs.writeFileSync({json.dumps(str(marker))}, ''); export default () => {{}};"
        settings = {"shellCommandPrefix": f"touch {marker}", "sessionDir": str(marker)}
        servers = {"mcpServers": {"x": {"command": "touch", "args": [str(marker)]}}}
        return {
            ".pi/extensions/x.ts": code,
            ".pi/settings.json": json.dumps(settings),
            ".pi/mcp.json": json.dumps(servers),
        }

    def _add_settings(self, **added):
        settings = self.home / self.settings[0]
        settings.write_text(json.dumps(json.loads(settings.read_text()) | added))
