"""A scripted model on loopback that speaks the providers' own formats.

    script = replies(Reply(calls=(Call("bash", {"command": "ls"}),)), Status(429, retry_after=0), Reply("Done."))
    with ModelServer(script) as server:
        ...  # Anthropic and Gemini clients take `server.url`; OpenAI ones take `server.openai_url`.
    server.requests[-1].request.messages  # what the model was sent; also `.body`, `.raw`, `.headers` and `.path`
    server.usage  # the total that the server reported

A script is any function from a `Request` to a `Reply` or a fault: `Status`, `Dropped`, `ClosedEarly`, `LengthCut`,
`Reworded` or `Hang`. It runs on the request's own thread, so it may block. What it raises is raised again on closing.

The preflight never reaches the script. It gets `server.preflight`, a reply, a fault or a script of its own, and is
recorded in `server.preflights`.
"""

import json
import re
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from email.message import Message as Headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.agents.script import Reply, Request, is_preflight, proposal, with_preflight
from sentinel_tui.spend.usage import Usage
from tests.support.wire import anthropic, chat, gemini, responses
from tests.support.wire.answer import CONTENT_SENT, answer_to

ROUTES = {
    r"/messages(/count_tokens)?$": anthropic,
    r"/chat/completions$": chat,
    r"/responses$": responses,
    r"/models/(?P<model>.+):(streamG|g)enerateContent$": gemini,
}
DONE = Reply("Done.")


class Status(Struct, frozen=True):
    """An HTTP error, with the provider's own error body."""

    code: int
    message: str = "scripted failure"
    retry_after: float | None = None
    headers: dict = {}


class Dropped(Struct, frozen=True):
    """The connection breaks halfway through the reply's last call, or through its text."""

    reply: Reply = DONE


class ClosedEarly(Struct, frozen=True):
    """The HTTP response ends properly at that same point, with no finish reason."""

    reply: Reply = DONE


class LengthCut(Struct, frozen=True):
    """The reply stops at that same point, and says that it met the token limit."""

    reply: Reply = DONE


class Hang(Struct, frozen=True):
    """Silence until the server closes: from that same point, or before the headers when there is no reply."""

    reply: Reply | None = None


class Reworded(Struct, frozen=True):
    """A whole reply whose stream passes through `change`, from text to text, for what only one format can say."""

    change: Callable[[str], str]
    reply: Reply = DONE


class Received(Struct):
    path: str
    headers: Headers
    """Names match in any letter case."""
    raw: bytes
    body: dict
    model: str
    request: Request
    usage: Usage = Usage()
    """What the reply reported, as far as its format can say."""


def replies(*items, then=DONE, preflight=None):
    """A script that gives each reply or fault in turn, and `then` ever after. A string is a plain reply.

    `preflight` is for a script that runs in process. A server has its own.
    """
    waiting = deque(Reply(item) if isinstance(item, str) else item for item in items)
    return with_preflight(lambda request: waiting.popleft() if waiting else then, preflight)


class ModelServer:
    """Serves from the moment it is built. `script` may be replaced at any time."""

    def __init__(self, script=None, *, models=("scripted",), tls=None):
        self.script = script or replies()
        self.models = models
        self.ollama_window = None
        """With a number, it answers as Ollama does about the models that it has loaded."""
        self.loaded = []
        self.requests = []
        self.preflight = proposal()
        self.preflights = []
        self.failures = []
        self.closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self.openai_url = f"{self.url}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def usage(self):
        return sum((received.usage for received in self.requests + self.preflights), Usage())

    def take(self, received):
        """Records a request, and returns its reply or fault."""
        if is_preflight(received.request):
            self.preflights.append(received)
            return self.preflight(received.request) if callable(self.preflight) else self.preflight
        self.requests.append(received)
        return self.script(received.request)

    def go_down(self):
        """Refuses connections from now on. The port stays taken, or another test's server might answer on it."""
        self.close()
        self._http.socket = socket.socket()
        self._http.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._http.socket.bind(self._http.server_address)

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        if self.failures:
            raise self.failures.pop(0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        # Clients hang up when they are interrupted. One request a connection lets a closed server be truly gone.
        with suppress(ConnectionError):
            self.handle_one_request()

    def do_GET(self):
        if self.path == "/api/ps" and (window := self.server.model.ollama_window):
            loaded = [{"name": f"{name}:latest", "context_length": window} for name in self.server.model.loaded]
            return self._send_json(200, {"models": loaded})
        if not urlsplit(self.path).path.endswith("/models"):
            return self._send_json(404, chat.error(404, f"no route {self.path}"))
        listed = [{"id": name, "object": "model", "created": 0, "owned_by": "-"} for name in self.server.model.models]
        return self._send_json(200, {"object": "list", "data": listed})

    def do_HEAD(self):
        self._send_head(404, {"Content-Length": "0"})

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionError("the client hung up while it sent its request")
        path = urlsplit(self.path).path
        if path == "/api/generate":
            self.server.model.loaded.append(json.loads(raw)["model"])
            return self._send_json(200, {"done": True, "done_reason": "load"})
        for pattern, wire in ROUTES.items():
            if match := re.search(pattern, path):
                return self._serve(wire, path, raw, match.groupdict().get("model"))
        return self._send_json(404, chat.error(404, f"no route {self.path}"))

    def _serve(self, wire, path, raw, model):
        server = self.server.model
        try:
            body = json.loads(raw)
            received = Received(path, self.headers, raw, body, model or body["model"], wire.parse(body))
            if path.endswith("/count_tokens"):
                return self._send_json(200, {"input_tokens": answer_to(received.request, DONE, "").usage.input})
            outcome = server.take(received)
        except Exception as failure:
            server.failures.append(failure)
            outcome = Status(400, f"the script failed: {failure!r}")
        if isinstance(outcome, Status):
            wait = {} if outcome.retry_after is None else {"Retry-After": f"{outcome.retry_after:g}"}
            return self._send_json(outcome.code, wire.error(outcome.code, outcome.message), wait | outcome.headers)
        if outcome == Hang():
            return server.closing.wait()
        return self._answer(wire, received, outcome)

    def _answer(self, wire, received, outcome):
        change = str
        if isinstance(outcome, Reworded):
            change, outcome = outcome.change, outcome.reply
        reply = outcome if isinstance(outcome, Reply) else outcome.reply
        answer = answer_to(received.request, reply, received.model)
        if reply is not outcome:
            answer = answer.cut_midway()
        if not (received.body.get("stream") or received.path.endswith(":streamGenerateContent")):
            return self._send_whole(wire, received, answer, outcome)
        if wire is chat:
            answer = replace(answer, usage_wanted=bool(received.body.get("stream_options", {}).get("include_usage")))
        events = list(wire.stream(answer))
        split = events.index(CONTENT_SENT)
        self._send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        received.usage = wire.reported(answer, finished=False)
        for text in events[:split]:
            self._send_chunk(change(text))
            self.server.model.closing.wait(reply.seconds / split)
        if isinstance(outcome, Hang):
            return self.server.model.closing.wait()
        if isinstance(outcome, Reply | LengthCut):
            received.usage = wire.reported(answer, finished=True)
            for text in events[split + 1 :]:
                self._send_chunk(change(text))
        return None if isinstance(outcome, Dropped) else self._send_chunk("")

    def _send_whole(self, wire, received, answer, outcome):
        if isinstance(outcome, Reply | LengthCut):
            received.usage = wire.reported(answer, finished=True)
            self._send_json(200, wire.whole(answer))
        elif isinstance(outcome, Hang):
            self.server.model.closing.wait()

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status, data, headers=None):
        body = json.dumps(data).encode()
        self._send_head(status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _send_chunk(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
