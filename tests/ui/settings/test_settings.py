import re
from itertools import combinations
from math import dist
from pathlib import Path

import pytest
from msgspec.structs import replace
from textual.color import Color, rgb_to_lab

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.ui.app import SentinelApp
from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import palette_of, palettes
from sentinel_tui.ui.settings.keymap import bindings, checked_keymap
from sentinel_tui.workspace.config import RepositoryConfig, UserConfig, load_config, with_default_agent
from tests.ui.screen import Replies, bash, running, write

MANUAL = (Path(__file__).parents[3] / "docs/reference/settings.md").read_text()
EXAMPLES = dict(re.findall(r"(?s)```toml\n# (\S+)\n(.*?)```", MANUAL))
THEME = EXAMPLES["themes/harbour.toml"]
# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
SIGHTS = {
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}


def save(workspace, name, text):
    path = (workspace.root if name == ".sentinel.toml" else workspace.config) / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")


def linear(colour):
    return [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in Color.parse(colour).normalized]


def weighed(weights, colour):
    return sum(weight * part for weight, part in zip(weights, linear(colour), strict=True))


async def test_the_manuals_examples_take_effect(workspace):
    for name, text in EXAMPLES.items():
        save(workspace, name, text)
    assert load_config(workspace).repository_budget.dollars == 2
    async with running(workspace, Replies()) as screen:
        assert screen.app.theme == "light"
        await screen.press("ctrl+z")
        assert "Timeline" not in screen.text
        await screen.press("f2")
        await screen.see("Timeline")


def test_the_manual_has_every_setting_and_action():
    for name, kind in {"config.toml": UserConfig, ".sentinel.toml": RepositoryConfig}.items():
        assert all(re.search(rf"(?m)^\[?{key}\b", EXAMPLES[name]) for key in kind.__struct_fields__)
    assert [each.binding for each in bindings() if f"`{each.binding.id}`" not in MANUAL] == []


async def test_themes_switch_live_and_include_the_users_own(workspace):
    save(workspace, "themes/harbour.toml", THEME)
    save(workspace, "config.toml", 'theme = "harbour"')
    async with running(workspace, Replies()) as screen:
        seen = []
        for _ in range(5):
            seen.append(screen.app.theme)
            assert screen.app.screen.styles.background == Color.parse(palette_of(screen.view).background)
            await screen.app.screen.run_action("theme")
            await screen.handled()
        assert seen == ["harbour", "dark", "light", "colour-blind-safe", "high-contrast"]


def test_the_variable_wins_over_the_file(workspace):
    save(workspace, "config.toml", 'theme = "light"')
    workspace = replace(workspace, environment={**workspace.environment, "SENTINEL_THEME": "high-contrast"})
    assert SentinelApp(workspace, Options()).theme == "high-contrast"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("themes/x.toml", THEME.replace("#3b4c5c", "blu"), "x.toml, line 5, border: write a colour like"),
        ("themes/x.toml", THEME.replace("muted =", "muted"), "x.toml, line 7: "),
        ("themes/x.toml", THEME.replace("muted =", "# "), "x.toml, line 1: .*`muted`"),
        ("config.toml", '\ntheme = "neon"', "line 2, theme: there is no theme 'neon'"),
        ("config.toml", '[budget]\ntheme = "dark"', "line 2, budget.theme: there is no such key"),
        (".sentinel.toml", 'agent = "sh"', "line 1, agent: there is no such key"),
        ("config.toml", '[keys]\n\ntimelin = "f2"', "line 3, keys.timelin: .*Did you mean timeline"),
        ("config.toml", '[keys]\ntimeline = "ctlr+g"', r"line 2, keys.timeline: there is no key 'ctlr\+g'"),
        ("config.toml", '[keys]\ntimeline = "Ctrl+L"', r"line 2, keys.timeline: 'ctrl\+l' is also the key of ledger"),
        ("config.toml", '[keys]\ntimeline = "f2"\nledger = "f2"', "line 3, keys.ledger: 'f2' is also the key of timel"),
        ("config.toml", '[keys]\nledger = "ctrl+t"\nauthority = "ctrl+t"', "line 3, .* the key of ledger"),
        ("config.toml", '[keys]\nloop_stop = "ctrl+c"', "also the key of quit"),
        ("config.toml", '[keys]\ntimeline_mark = "y"', "also the key of timeline_confirm"),
        ("config.toml", '[keys]\ntimeline = "y"', "needed for typing"),
        ("config.toml", '[keys]\ntimeline = "ctrl+m"', "as enter"),
        ("config.toml", "[keys]\ntimeline = []", "it needs a key"),
    ],
)
async def test_a_fault_is_named_before_a_session_starts(workspace, name, text, message):
    save(workspace, name, text)
    with pytest.raises(SessionError, match=message):
        async with running(workspace):
            pass
    assert not workspace.journal_file.exists()


def test_keys_can_be_swapped_and_used_again_on_another_screen(workspace):
    table = {"timeline": "ctrl+l", "ledger": "ctrl+z", "loop_stop": "y"}
    assert checked_keymap(workspace, {**table, "loop_pause": ["!", "F2"]}) == {
        "loop_review": "d",
        **table,
        "loop_pause": "exclamation_mark,f2",
    }


async def test_a_newer_actions_default_key_makes_way_for_the_users(workspace):
    save(workspace, "config.toml", '[keys]\nledger = "ctrl+s"\nauthority = "f2"\n')
    async with running(workspace, Replies()) as screen:
        assert [key_for(screen.view, action) for action in ("app.overview", "review")] == ["", "Ctrl+D"]
        await screen.press("ctrl+s")
        await screen.until(lambda: type(screen.app.screen).__name__ == "LedgerScreen")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (Options(), Options("codex", "big")),
        (Options("codex"), Options("codex", "big")),
        (Options(model="small"), Options("codex", "small")),
        (Options("builtin"), Options("builtin")),
    ],
)
def test_the_default_model_goes_with_the_default_agent(workspace, given, expected):
    save(workspace, "config.toml", 'agent = "codex"\nmodel = "big"')
    assert with_default_agent(given, load_config(workspace)) == expected


def test_high_contrast_reaches_seven_to_one():
    palette = palettes()["high-contrast"]
    for role in ("foreground", "muted", "primary", "accent", "success", "warning", "error"):
        for ground in (palette.background, palette.surface, palette.panel):
            text, behind = (weighed((0.2126, 0.7152, 0.0722), each) + 0.05 for each in (getattr(palette, role), ground))
            assert text / behind >= 7, (role, ground)


@pytest.mark.parametrize("sight", SIGHTS)
def test_the_grades_colours_stay_apart_for_the_colour_blind(sight):
    def seen(colour):
        return rgb_to_lab(Color(*(round(255 * min(1, max(0, weighed(r, colour))) ** (1 / 2.2)) for r in SIGHTS[sight])))

    palette = palettes()["colour-blind-safe"]
    for one, other in combinations((palette.success, palette.warning, palette.error), 2):
        assert dist(seen(one), seen(other)) >= 20, (one, other)


async def test_no_color_leaves_no_colour_and_the_card_still_speaks(workspace, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with running(workspace, Replies(bash("git push origin main"))) as screen:
        await screen.send("push")
        await screen.see("waiting for you")
        rows = screen.app.screen._compositor.render_strips()
        styles = [segment.style for row in rows for segment in row if segment.style]
        assert styles
        assert [style for style in styles if style.color or style.bgcolor] == []


async def test_every_screens_hints_show_the_keys_as_they_are_bound(workspace):
    rebound = {
        "page_down": "f9",
        "ledger_revoke": "f2",
        "timeline_confirm": "!",
        "timeline_mark": "m",
        "authority_close": "x",
        "spend_next_group": "f4",
        "search_older": "f7",
        "picker_close": "f3",
        "help_close": "f3",
        "find_session": "alt+s",
    }
    save(workspace, "config.toml", "[keys]\n" + "".join(f'{name} = "{key}"\n' for name, key in rebound.items()))
    async with running(workspace, Replies(write("a.txt", "a\n"), bash("make" + " word" * 400)), prompt="go") as screen:
        await screen.see("scroll with ↓ or F9")
        await screen.answer("n")
        await screen.see("Done.")
        for action, *hints in (
            ("ledger", "F2 revoke"),
            ("timeline", "! undo this", "m marks a range"),
            ("authority", "x back"),
            ("spend", "← F4 group"),
            ("search", "F7 older"),
            ("palette", "F3 closes"),
            ("help", "F3 closes"),
            ("app.new_tab", "(Alt+S)"),
        ):
            await screen.view.screen.run_action(action)
            for hint in hints:
                await screen.see(hint)
            await screen.app.pop_screen()
