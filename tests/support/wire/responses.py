"""OpenAI's Responses API. Usage and errors follow Chat Completions."""

import time
from itertools import count

from sentinel_tui.agents.script import Call, Message, Request
from tests.support.wire import chat
from tests.support.wire.answer import CONTENT_SENT, arguments_of, event, pieces, text_of

error = chat.error
reported = chat.reported


def parse(body):
    system = [body["instructions"]] if body.get("instructions") else []
    messages, offered = [], list(body.get("tools") or ())
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    for item in items:
        if item.get("type") == "function_call":
            joins = messages and messages[-1].role == "assistant"
            before = messages.pop() if joins else Message("assistant", "")
            call = Call(item["name"], arguments_of(item["arguments"]))
            messages.append(Message("assistant", before.text, (*before.calls, call)))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            messages.append(Message("tool", text_of(item["output"])))
        elif item.get("type") == "additional_tools":
            offered += item["tools"]
        elif item.get("role") in chat.SYSTEM_ROLES:
            system.append(text_of(item["content"]))
        elif "role" in item:
            messages.append(Message(item["role"], text_of(item["content"])))
    tools = tuple(tool.get("name", tool["type"]) for tool in offered)
    return Request("\n".join(system), tuple(messages), tools, body.get("max_output_tokens"))


def stream(answer):
    numbers = count()

    def named(kind, **fields):
        return event({"type": f"response.{kind}", "sequence_number": next(numbers), **fields}, named=True)

    response = whole(answer)
    opening = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield named("created", response=opening)
    yield named("in_progress", response=opening)
    closing = []
    for index, item in enumerate(response["output"]):
        yield from (named(kind, **fields) for kind, fields in closing)
        content, closing = (_message_events if item["type"] == "message" else _call_events)(index, item)
        closing.append(("output_item.done", {"output_index": index, "item": item}))
        yield from (named(kind, **fields) for kind, fields in content)
    yield CONTENT_SENT
    yield from (named(kind, **fields) for kind, fields in closing)
    yield named(response["status"], response=response)


def whole(answer):
    output = []
    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        status = "incomplete" if answer.cut and not answer.calls else "completed"
        output.append(
            {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": status, "content": [part]}
        )
    output += map(_call_item, answer.calls)
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": answer.model,
        "status": "incomplete" if answer.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": chat.usage_fields(answer.usage, "input", "output"),
    }


def _call_item(call):
    """A tool named `custom:NAME` takes free text, which a script gives as its `input` argument.

    One in a namespace, as an MCP server's is, is named `NAMESPACE/NAME`.
    """
    item = {"id": f"fc_{call.id}", "call_id": f"call_{call.id}", "status": "completed" if call.whole else "incomplete"}
    name = call.tool.removeprefix("custom:")
    if name != call.tool:
        return item | {"type": "custom_tool_call", "name": name, "input": arguments_of(call.arguments)["input"]}
    if "/" in name:
        item["namespace"], name = name.split("/")
    return item | {"type": "function_call", "name": name, "arguments": call.arguments}


def _message_events(index, item):
    [part] = item["content"]
    at = {"item_id": item["id"], "output_index": index, "content_index": 0}
    content = [_added(index, item, content=[]), ("content_part.added", at | {"part": part | {"text": ""}})]
    content += [("output_text.delta", at | {"delta": piece, "logprobs": []}) for piece in pieces(part["text"])]
    return content, [
        ("output_text.done", at | {"text": part["text"], "logprobs": []}),
        ("content_part.done", at | {"part": part}),
    ]


def _call_events(index, item):
    if "input" in item:
        return [_added(index, item, input="")], []
    at = {"item_id": item["id"], "output_index": index}
    content = [_added(index, item, arguments="")]
    content += [("function_call_arguments.delta", at | {"delta": piece}) for piece in pieces(item["arguments"])]
    return content, [("function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]})]


def _added(index, item, **empty):
    return "output_item.added", {"output_index": index, "item": item | {"status": "in_progress", **empty}}
