"""The scripted server, as read by the providers' own client libraries."""

import pytest
from pydantic_ai import direct
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.messages import ModelRequest, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolDefinition

from sentinel_tui.agents.script import Call, Message, Reply, Request
from sentinel_tui.spend.usage import Usage
from tests.support.model_server import Dropped, LengthCut, ModelServer, Status, replies

CLIENTS = {
    "anthropic": lambda s: AnthropicModel("scripted", provider=AnthropicProvider(api_key="k", base_url=s.url)),
    "chat": lambda s: OpenAIChatModel("scripted", provider=OpenAIProvider(api_key="k", base_url=s.openai_url)),
    "responses": lambda s: OpenAIResponsesModel(
        "scripted", provider=OpenAIProvider(api_key="k", base_url=s.openai_url)
    ),
    "gemini": lambda s: GoogleModel("scripted", provider=GoogleProvider(api_key="k", base_url=s.url)),
}
TOOLS = ModelRequestParameters(function_tools=[ToolDefinition(name="bash")])
PROMPT = ModelRequest.user_text_prompt("List it", instructions="Be brief")
CALLS = (Call("bash", {"command": "ls -l 'é'"}), Call("bash", {"command": "pwd"}))
REPLY = Reply("Looking.", CALLS, Usage(input=100, output=50, cache_read=700, cache_write=30, reasoning=20))


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=CLIENTS)
def ask(request, server):
    model = CLIENTS[request.param](server)

    async def ask(*later, cap=1000):
        options = {"model_settings": {"max_tokens": cap}, "model_request_parameters": TOOLS}
        async with direct.model_request_stream(model, [PROMPT, *later], **options) as stream:
            async for _ in stream:
                pass
            return stream.get()

    return ask


async def test_a_reply_and_its_results_survive_the_round_trip(server, ask):
    server.script = replies(REPLY)
    response = await ask()
    usage = response.usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) == (830, 700, 50)
    assert (server.usage.prompt, server.usage.cache_write) == (830, usage.cache_write_tokens)

    await ask(response, ModelRequest([ToolReturnPart("bash", "ok", call.tool_call_id) for call in response.tool_calls]))
    said = (Message("user", "List it"), Message("assistant", "Looking.", CALLS), *[Message("tool", "ok")] * 2)
    assert server.requests[-1].request == Request("Be brief", said, ("bash",), 1000)


async def test_the_output_cap_cuts_the_reply(server, ask):
    server.script = replies(Reply("word " * 100))
    response = await ask(cap=25)
    assert (response.text, response.finish_reason, response.usage.output_tokens) == ("word " * 20, "length", 25)


async def test_faults_reach_the_client(server, ask):
    server.script = replies(Status(401, "bad key"), Dropped(REPLY), LengthCut(REPLY))
    with pytest.raises(ModelHTTPError, match="bad key"):
        await ask()
    with pytest.raises(ModelAPIError):
        await ask()
    assert (await ask()).finish_reason == "length"
