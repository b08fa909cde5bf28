"""A reply as it goes on the wire, in no provider's format yet."""

import json
import re
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.spend.usage import Usage

CONTENT_SENT = object()
"""A format yields this after the last piece of content. A broken stream ends there."""


class WireCall(Struct, frozen=True):
    id: str
    tool: str
    arguments: str
    whole: bool = True


class Answer(Struct, frozen=True):
    id: str
    model: str
    text: str
    calls: tuple[WireCall, ...]
    usage: Usage
    cut: bool = False
    usage_wanted: bool = True

    @property
    def length(self):
        return len(self.text) + sum(len(call.arguments) for call in self.calls)

    def cut_to(self, characters):
        left = characters - len(self.text)
        calls = []
        for call in self.calls:
            if left > 0:
                calls.append(replace(call, arguments=call.arguments[:left], whole=left >= len(call.arguments)))
            left -= len(call.arguments)
        return replace(self, text=self.text[:characters], calls=tuple(calls), cut=True)

    def cut_midway(self):
        """Cuts halfway through the last call, or through the text when there is none."""
        last = self.calls[-1].arguments if self.calls else self.text
        return self.cut_to(self.length - len(last) // 2)


def answer_to(request, reply, model):
    calls = tuple(WireCall(uuid4().hex[:24], call.tool, json.dumps(call.arguments)) for call in reply.calls)
    answer = Answer(uuid4().hex[:24], model, reply.text, calls, Usage())
    sent = len(request.system) + sum(
        len(message.text) + sum(len(json.dumps(call.arguments)) for call in message.calls)
        for message in request.messages
    )
    usage = reply.usage or Usage(input=max(1, sent // 4), output=max(1, answer.length // 4))
    cap = request.max_output
    if cap is not None and usage.output > cap:
        answer = answer.cut_to(answer.length * cap // usage.output)
        usage = replace(usage, output=cap, reasoning=min(usage.reasoning, cap))
    return replace(answer, usage=usage)


def pieces(text):
    """Splits text into several chunks, whatever its length."""
    size = max(1, min(16, len(text) // 3), len(text) // 200)
    return re.findall(f".{{1,{size}}}", text, re.DOTALL)


def text_of(content):
    """The text in a string, or in a list of blocks of which some have a `text`."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


def arguments_of(text):
    try:
        return json.loads(text or "{}")
    except ValueError:
        return {"unparsed": text}


def event(data, *, named=False):
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n"
