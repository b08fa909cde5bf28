from pathlib import Path
from unicodedata import normalize

import pytest
from msgspec import structs

from sentinel_tui.policy.effects import true_case
from sentinel_tui.shell.types import Touch
from tests.support.grading import Grading, make_locations
from tests.support.repo import git, make_repo, write_files


@pytest.fixture
def grading(tmp_path):
    return Grading(make_locations(tmp_path))


def is_protected(grading, command):
    return any(requirement.kind == "protected" for requirement in grading.verdict(command).requirements)


@pytest.mark.parametrize(
    "command",
    [
        "echo x > tools/hooks/pre-commit",
        "echo x > Tools/HOOKS/post-merge",
        "cp README.md tools/hooks/",
        "mv src tools/hooks",
        "ln -s src tools",
        "cd tools && touch hooks/pre-push",
    ],
)
def test_the_hooks_folder_is_protected_before_it_exists(grading, command):
    assert not is_protected(grading, command)
    git(Path(grading.locations.root), "config", "core.hooksPath", "tools/hooks")
    assert is_protected(grading, command)


def test_moving_the_folder_above_the_hooks_is_asked_about(grading):
    root = Path(grading.locations.root)
    write_files(root, {"tools/hooks/pre-commit": "", "tools/other.py": ""})
    git(root, "config", "core.hooksPath", "tools/hooks")
    assert is_protected(grading, "mv tools old")
    assert grading.outcome("echo x >> tools/other.py") == grading.outcome("cp README.md tools/") == "allow"


def test_hooks_are_followed_through_a_link_a_users_setting_and_a_nested_repository(grading):
    root, home = Path(grading.locations.root), Path(grading.locations.home)
    write_files(
        root,
        {"linked/pre-commit": '. "$(dirname "$0")/../lib/common.sh"\npytest tests/test_app.py', "lib/common.sh": ""},
    )
    (root / ".git/hooks").rename(root / ".git/old")
    (root / ".git/hooks").symlink_to("../linked")
    (home / ".gitconfig").write_text("[core]\nhooksPath = ~/my-hooks\n")
    git(make_repo(root / "inner"), "config", "core.hooksPath", "own")
    for path in ("linked/pre-commit", "linked/new", "lib/common.sh", "~/my-hooks/pre-push", "inner/own/pre-commit"):
        assert is_protected(grading, f"echo x > {path}"), path
    assert grading.outcome("echo x > own/pre-commit") == grading.outcome("echo x > tests/test_app.py") == "allow"


def test_hooks_at_the_top_of_the_tree_leave_its_other_files_alone(grading):
    git(Path(grading.locations.root), "config", "core.hooksPath", ".")
    assert is_protected(grading, "echo x > pre-commit")
    assert grading.outcome("echo x > README.md") == "allow"


def test_what_direnv_loads_is_protected(grading):
    assert grading.outcome("echo x > flake.nix") == "allow"
    write_files(Path(grading.locations.root), {".envrc": "use flake\nsource env/dev.sh\n", "env/dev.sh": ""})
    assert is_protected(grading, "echo x > flake.nix")
    assert is_protected(grading, "echo x > env/dev.sh")


def test_an_open_editors_own_saves_are_not_held_against_a_step(grading):
    assert is_protected(grading, "echo x > .idea/workspace.xml")
    assert not grading.monitor.overreach("main", [Touch(f"{grading.locations.root}/.idea/workspace.xml", "write")])


@pytest.mark.parametrize(("gate", "spelled"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_gate_holds_in_either_unicode_form(grading, gate, spelled):
    locations = structs.replace(grading.locations, gates=(("data", (normalize(gate, "données/"),)),))
    assert Grading(locations).outcome(f"echo x > {normalize(spelled, 'Données')}/a") == "ask"
    Path(locations.root, normalize(gate, "données")).mkdir()
    assert true_case(normalize(spelled, f"{locations.root}/données")) == normalize(gate, f"{locations.root}/données")


def test_a_ligature_does_not_pass_a_gate(grading):
    assert grading.outcome("echo x > docs/.github/workﬂows/a.yml") == "ask"


def test_the_system_folders_of_macos_are_known(grading):
    for path in ("/private/etc/zshrc", "/Library/LaunchDaemons/a.plist"):
        assert is_protected(grading, f"echo x > {path}")
    assert [rule.target for rule in grading.verdict("cat /private/etc/hosts").rules] == ["/private/etc/hosts"]
