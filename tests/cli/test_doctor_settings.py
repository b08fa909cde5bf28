import pytest


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("themes/half.toml", 'dark = true\nbackground = "red"', "half.toml, line 2, background"),
        ("config.toml", 'theme = "drak"', "there is no theme 'drak'"),
        ("config.toml", '[keys]\nquitt = "f2"', "Did you mean quit?"),
        ("config.toml", 'agent = "nobody"', "no agent named 'nobody'"),
    ],
)
def test_what_stops_the_app_is_a_fault(sentinel, workspace, name, text, words):
    (workspace.config / "themes").mkdir(exist_ok=True)
    (workspace.config / name).write_text(text)
    ran = sentinel("doctor")
    [fault] = [line for line in ran.stdout.splitlines() if line.startswith("fault")]
    assert ran.returncode == 1 and words in fault


def test_sound_themes_and_keys_are_no_fault(sentinel, workspace):
    (workspace.config / "config.toml").write_text('theme = "light"\n[keys]\nquit = "f9"')
    assert sentinel("doctor").returncode == 0
