import pytest

from sentinel_tui.errors import SessionError
from sentinel_tui.workspace.config import load_config


def test_a_repository_adds_gates_and_takes_none_away(workspace):
    (workspace.config / "config.toml").write_bytes(b'\xef\xbb\xbf[gates]\r\ninfra = ["*.tf"]\r\n')
    (workspace.root / ".sentinel.toml").write_text('[gates]\ninfra = ["!*.tf", "helm/"]\n')
    assert load_config(workspace).gates == {"infra": ["*.tf", "helm/"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[gates]\na = ["x"]\n"b c" = "y"\n', "line 3, gates.b c: Expected `array`"),
        ("# gate = 1\n\ngate = 1\n", "line 3, gate: there is no such key"),
        ("[gates]\na = [\n", "line 2: "),
        ("\nversion = 2\n", "line 2: this Sentinel reads format 1"),
    ],
)
def test_a_fault_names_its_line_and_key(workspace, text, message):
    (workspace.config / "config.toml").write_text(text)
    with pytest.raises(SessionError, match=message):
        load_config(workspace)
