"""What the card for a blocked command offers, and what its grants do. Nothing here runs a command."""

import pytest

from sentinel_tui.cards.blocked import blocked_card
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy.blocks import block_of
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.outcomes import asking_for
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.workspace.rules.replay import command_call
from tests.support.grading import Grading, make_locations, write_files


@pytest.fixture
def grading(tmp_path):
    grading = Grading(make_locations(tmp_path))
    grading.context = Context(has_sandbox=True)
    write_files(grading.locations, {"tidy.py": "pass\n"})
    return grading


def blocked(grading, command, *denials):
    block = block_of(grading.verdict(command), denials, grading.locations, is_check=False)
    return block, blocked_card(command_call(command), block, grading.locations)


@pytest.mark.parametrize("answer", ["narrow", "wide"])
def test_a_grant_pins_the_manifest_as_the_run_card_does(grading, answer):
    write_files(grading.locations, {"package.json": '{"scripts": {"postinstall": "node setup.js"}}'})
    grading.always("pnpm install")
    block, _ = blocked(grading, "pnpm install", Denial("write", f"{grading.locations.home}/notes"))
    grading.monitor.remember(MAIN, asking_for(block.requirements(getattr(block, answer))), "")
    assert grading.outcome("pnpm install") == "allow"
    write_files(grading.locations, {"package.json": '{"scripts": {"postinstall": "node other.js"}}'})
    assert grading.verdict("pnpm install").reason == "Its manifest has changed since you approved it."


def test_one_sentence_covers_all_that_no_checkpoint_holds(grading):
    denials = [Denial("unsaved", f"{grading.locations.root}/data/{number}.bin") for number in range(5)]
    _, card = blocked(grading, "python tidy.py", *denials)
    assert sum("No checkpoint holds" in line for line in card.why) == 1
    assert all(f"data/{number}.bin" in card.why[0] for number in range(5))


def test_a_git_folder_is_not_said_to_be_beyond_undo_as_a_whole(grading):
    _, card = blocked(grading, "python tidy.py", Denial("git", f"{grading.locations.root}/.git"))
    assert "No checkpoint holds" not in " ".join(card.why)
    assert "settings or reflogs" in card.why[1]


@pytest.mark.parametrize("name", ["config", "hooks"])
def test_no_narrow_grant_is_offered_for_what_steers_git(grading, name):
    _, card = blocked(grading, "python tidy.py", Denial("write", f"{grading.locations.root}/.git/{name}"))
    assert [choice.value for choice in card.choices] == ["wide", "leave"]


def test_a_card_stored_with_keys_in_its_rules_still_pairs_them():
    card = Card("id", "blocked", "main", "", "", (), remembers=("a: running x: y", "u: running x uncontained"))
    assert card.rules_by_key() == [("a", "running x: y"), ("u", "running x uncontained")]
