from pathlib import Path

import pytest

from sentinel_tui.agents.builtin.endpoint import choose_endpoint
from sentinel_tui.agents.protocol import AgentError, Setup

KEYS = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o\r\n", "GEMINI_API_KEY": "g"}


def choose(environment, model=None, base_url=None):
    return choose_endpoint(Setup(Path(), Path(), environment, model, base_url))


@pytest.mark.parametrize(
    ("model", "base_url", "expected"),
    [
        ("Claude-Opus-5", None, ("anthropic", "claude-opus-5", "a")),
        ("o3", None, ("openai", "o3", "o")),
        ("openai:ft:mine", None, ("openai", "ft:mine", "o")),
        ("gemini-3.8-flash", None, ("google", "gemini-3.8-flash", "g")),
        ("qwen3:8b", "http://localhost:1/v1/", ("server", "qwen3:8b", "")),
        ("gpt-5", "http://localhost:1/v1", ("server", "gpt-5", "")),
    ],
)
def test_a_name_picks_its_provider_and_key(model, base_url, expected):
    endpoint = choose(KEYS, model, base_url)
    assert (endpoint.provider, endpoint.model, endpoint.key) == expected


@pytest.mark.parametrize(
    ("environment", "model", "base_url", "words"),
    [
        ({}, None, None, "set ANTHROPIC_API_KEY"),
        ({"OPENAI_API_KEY": "o"}, "claude-opus-5", None, "Set ANTHROPIC_API_KEY"),
        (KEYS, "llama3", None, "provider:name"),
        ({}, None, "localhost:8080", "--base-url is not"),
        ({}, None, "http://localhost:port", "--base-url is not"),
        ({"OPENAI_API_KEY": "a b"}, None, None, "Copy the key again"),
        (KEYS | {"SENTINEL_MODEL_TIMEOUT": "nan"}, None, None, "number of seconds"),
    ],
)
def test_bad_settings_name_the_next_step(environment, model, base_url, words):
    with pytest.raises(AgentError, match=words):
        choose(environment, model, base_url)
