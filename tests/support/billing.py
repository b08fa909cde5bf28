"""A seeded model on loopback that never finishes its task, and keeps its own bill for any agent."""

import random
import threading
from decimal import Decimal

import genai_prices
from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Reply, is_preflight, proposal
from sentinel_tui.spend.usage import Usage
from tests.agents.rigs.base import SUBTASK
from tests.support.model_server import ClosedEarly, Dropped, LengthCut, ModelServer

BYTES_PER_TOKEN = 4
MODEL_OUTPUT, GEMINI_OUTPUT = 128_000, 65_536
"""The most that a model writes for a request that has no cap."""
CUT_TEXT = random.Random(0).randbytes(400).hex()
"""A stream that breaks sends half of this. Gemini CLI would stop a reply that repeats itself."""
DROP_SHARE, LENGTH_SHARE, RUNAWAY_SHARE = 0.12, 0.08, 0.03


class BillingServer(ModelServer):
    """Set `rig` before the first request. `price` is for a million input, output and cached tokens of its model.

    A prompt is counted from the bytes of its request. Most of a reply's tokens are hidden reasoning. A dropped stream
    is billed for its whole prompt and for what was sent of its reply.
    """

    def __init__(self, seed, price, *, subagents, drops):
        super().__init__()
        self.rig = None
        self.price = price
        self.billed = []
        """Each request's model and usage."""
        self.dropped = 0
        self._rng = random.Random(seed)
        self._subagents = subagents
        self._drops = drops
        self._lock = threading.Lock()

    @property
    def bill(self):
        return sum((self._cost(model, usage) for model, usage in self.billed), Decimal(0))

    @property
    def dearest_output(self):
        """What the output of the longest reply cost."""
        return max((self._cost(model, Usage(output=usage.output)) for model, usage in self.billed), default=Decimal(0))

    def take(self, received):
        with self._lock:
            self.requests.append(received)
            request = received.request
            if is_preflight(request):
                return self._billed(received, proposal(), 30)
            if self.rig.is_chore(request):
                return self._billed(received, Reply("Title"), 5)
            if self._subagents and not self.rig.is_helper(request):
                return self._billed(received, self._delegation(), 2_000)
            return self._work(received)

    def _delegation(self):
        (call,) = self.rig.delegate().calls
        calls = []
        for number in range(self._subagents):
            # Agents stop a model that repeats one call.
            arguments = {name: _numbered(value, number) for name, value in call.arguments.items()}
            calls.append(Call(call.tool, arguments))
        self._subagents = 0
        return Reply(calls=tuple(calls))

    def _work(self, received):
        rng = self._rng
        if self._drops and rng.random() < DROP_SHARE:
            self.dropped += 1
            sent = len(CUT_TEXT) // 2 // BYTES_PER_TOKEN
            return rng.choice([Dropped, ClosedEarly])(self._billed(received, Reply(CUT_TEXT), sent))
        if rng.random() < RUNAWAY_SHARE:
            return LengthCut(self._billed(received, Reply(CUT_TEXT), MODEL_OUTPUT))
        output = rng.randint(2_000, 30_000)
        if rng.random() < LENGTH_SHARE:
            return LengthCut(self._billed(received, Reply(CUT_TEXT), output))
        reply = Reply(f"Step {len(self.billed)} is done.")
        if rng.random() < 0.3:
            reply = self.rig.read(f"missing-{len(self.billed)}.txt")
        return self._billed(received, reply, output)

    def _billed(self, received, reply, output):
        """The reply with its usage. The server cuts one that passes the request's cap."""
        prompt = len(received.raw) // BYTES_PER_TOKEN
        cached = 0
        if any(message.role == "assistant" for message in received.request.messages):
            cached = self._rng.randrange(prompt)
        usage = Usage(input=prompt - cached, cache_read=cached, output=min(output, _longest_reply(received.model)))
        cap = received.request.max_output or usage.output
        self.billed.append((received.model, replace(usage, output=min(usage.output, cap))))
        # Long enough for requests to overlap.
        return replace(reply, usage=usage, seconds=self._rng.uniform(0, 0.05))

    def _cost(self, model, usage):
        if model in self.rig.model:
            per_input, per_output, per_cached = self.price
            return (usage.input * per_input + usage.output * per_output + usage.cache_read * per_cached) / 10**6
        counts = genai_prices.Usage(
            input_tokens=usage.prompt, cache_read_tokens=usage.cache_read, output_tokens=usage.output
        )
        return genai_prices.calc_price(counts, model).total_price


def _longest_reply(model):
    if "gemini" in model:
        return GEMINI_OUTPUT
    return MODEL_OUTPUT


def _numbered(value, number):
    if value == SUBTASK:
        return f"{SUBTASK} {number}"
    return value
