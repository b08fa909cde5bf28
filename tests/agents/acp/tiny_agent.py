"""A tiny ACP agent. The last line of each prompt is a JSON order, and it reports what came of it."""

import json
import os
import subprocess
import sys

KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
CHOICES = [{"group": "all", "options": [{"value": "small"}, {"value": "large"}]}]
MODEL = {"id": "brain", "category": "model", "currentValue": "small", "options": CHOICES}
EFFORT = {"id": "care", "category": "thought_level", "options": [{"value": "low"}, {"value": "high"}]}
OFFERS = {
    "options": {"configOptions": [MODEL, EFFORT]},
    "models": {"models": {"currentModelId": "small", "availableModels": [{"modelId": "small"}, {"modelId": "large"}]}},
}
"""Its last argument says how it offers models."""
chosen = {"brain": "small", "care": "low"}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "only", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def ask(call, kinds):
    update("tool_call", toolCallId="same", **call)
    options = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in kinds]
    params = {"sessionId": "only", "toolCall": {"toolCallId": "same"}, "options": options}
    send(id="asked", method="session/request_permission", params=params)
    answer = next(message for message in map(json.loads, sys.stdin) if message.get("id") == "asked")
    choice = answer["result"]["outcome"].get("optionId", "cancelled")
    if choice.startswith("id-allow") and "rawInput" in call:
        subprocess.run(call["rawInput"]["command"], shell=True, executable="bash", check=True)
    update("tool_call_update", toolCallId="same", status="completed" if "allow" in choice else "failed")
    say(choice)


def obey(text):
    last = text.splitlines()[-1]
    order = json.loads(last) if last.startswith('{"order"') else {"order": "echo"}
    if order["order"] == "ask":
        ask(order["call"], order.get("kinds", KINDS))
    elif order["order"] == "crash":
        sys.exit("out of cheese")
    elif order["order"] == "stop":
        return {"stopReason": order["reason"]}
    elif order["order"] == "model":
        say(" ".join(chosen.values()))
    elif order["order"] == "report":
        update("usage_update", used=1200, size=8000)
        update("plan", entries=[{"content": "Build", "status": "in_progress"}, {"content": "Ship", "status": "new"}])
        update("tool_call", toolCallId="same", title="Fetch")
        update("tool_call_update", toolCallId="same", status="failed")
    elif order["order"] == "babble":
        send(method="session/update", params={"sessionId": "only"})
    else:
        say(f"Beside {len(os.listdir())} files I heard: {text}")
    return {"stopReason": "end_turn"}


for request in map(json.loads, sys.stdin):
    match request.get("method"):
        case "initialize":
            send(id=request["id"], result={"protocolVersion": 1})
        case "session/new":
            send(id=request["id"], result={"sessionId": "only", **OFFERS.get(sys.argv[-1], {})})
            update("available_commands_update", availableCommands=[{"name": "tidy", "description": "Tidies"}])
        case "session/set_config_option" | "session/set_model":
            change = request["params"]
            chosen[change.get("configId", "brain")] = change.get("value") or change["modelId"]
            send(id=request["id"], result={})
        case "session/prompt":
            send(id=request["id"], result=obey(request["params"]["prompt"][0]["text"]))
