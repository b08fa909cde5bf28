from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.ui.composer.field import MessageDraft
from sentinel_tui.ui.composer.history import PromptHistory


def test_a_message_with_a_key_is_recalled_but_never_stored(tmp_path):
    file, texts = tmp_path / "prompts.jsonl", ["plain", "use sk-" + "a1" * 20]
    history = PromptHistory(file, Redactor({}))
    for text in texts:
        history.add(MessageDraft(text, text))
    assert [draft.text for draft in history.drafts] == texts
    assert [draft.text for draft in PromptHistory(file, Redactor({})).drafts] == ["plain"]
