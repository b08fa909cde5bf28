import json

from sentinel_tui.journal.redaction import Redactor


def test_a_growing_conversation_is_blanked_as_a_whole_one_is(tmp_path):
    redactor, messages = Redactor({"MY_TOKEN": "hunter22},{"}), []
    for text in ("hunter22},{", "later-k3y-value", '},{"a', "ghp_" + "a" * 36, "end"):
        messages.append({"text": text})
        if text == "end":
            (tmp_path / ".env").write_text("API_KEY=later-k3y-value")
            redactor.secrets.learn([str(tmp_path / ".env")])
        encoded = json.dumps(messages, separators=(",", ":"))
        assert redactor.again(encoded) == redactor(encoded)
    assert redactor.again(encoded).count("[secret]") == 3
