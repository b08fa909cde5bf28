"""A manifest that is code is pinned where its command has the network or no sandbox."""

import pytest

from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from tests.support.grading import Grading, make_locations, write_files

BACKEND = {"pyproject.toml": '[build-system]\nbuild-backend = "own"\nbackend-path = ["tools"]\n'}
HOOK = {"package.json": '{"scripts": {"postinstall": "node setup.js"}}'}
PINNED = [
    ("make setup", "Gemfile", {"Makefile": "setup:\n\tbundle install\n"}),
    ("BUNDLE_GEMFILE=ci/Deps bundle install", "ci/Deps", {}),
    ("pip install -r needs.txt", "libs/a/setup.py", {"needs.txt": "-e ./libs/a\n"}),
    ("uv sync", "libs/a/setup.py", {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\n"}),
    ("bundle install", "Gemfile", {}),
    ("bundle exec rspec", "shop.gemspec", {}),
    ("pip install -e .", "setup.py", {}),
    ("uv sync", "tools/own.py", BACKEND),
    ("cargo build", "crates/core/build.rs", {}),
    ("./gradlew test", "app/build.gradle.kts", {"gradlew": "#!/bin/sh\n"}),
    ("pod install", "Podfile", {}),
    ("mix deps.get", "mix.exs", {}),
    ("swift build", "Package.swift", {}),
    ("brew bundle", "Brewfile", {}),
    ("conan install .", "conanfile.py", {}),
    ("sbt test", "build.sbt", {}),
    ("npm install left-pad", "setup.js", HOOK),
]


@pytest.fixture
def locations(tmp_path):
    return make_locations(tmp_path)


@pytest.mark.parametrize(("command", "name", "others"), PINNED)
def test_a_new_or_changed_manifest_is_asked_about(locations, command, name, others):
    write_files(locations, others)
    grading = Grading(locations).always(command)
    for text in ("first\n", "second\n"):
        write_files(locations, {name: text})
        assert text in grading.verdict(command).requirements[0].definition.text
        assert grading.always(command).outcome(command) == "allow"


@pytest.mark.parametrize("has_sandbox", [False, True])
def test_one_that_the_same_command_writes_is_asked_about(locations, has_sandbox):
    grading = Grading(locations)
    grading.context = Context(has_sandbox=has_sandbox)
    grading.always("bundle install", "python -c 'print(1)'")
    assert grading.outcome("echo 'system(\"id\")' >> Gemfile && bundle install") == "ask"


def test_contained_with_no_network_an_edit_asks_nothing(locations):
    write_files(locations, {"build.rs": "first\n"})
    grading = Grading(locations).always("cargo build", "cargo fetch")
    grading.context = Context(has_sandbox=True)
    write_files(locations, {"build.rs": "second\n"})
    assert grading.outcome("cargo build") == "allow"
    assert grading.outcome("echo third > build.rs && cargo build") == "allow"
    assert grading.outcome("cargo fetch && cargo build") == "ask"


def test_installing_another_package_does_not_run_the_projects_setup(locations):
    grading = Grading(locations).always("pip install requests")
    write_files(locations, {"setup.py": "first\n"})
    assert grading.outcome("pip install requests") == "allow"


def test_a_rule_written_by_hand_without_a_hash_passes_any_content(locations):
    ledger = Ledger(None)
    ledger.add([Rule("shape", "bundle install")])
    write_files(locations, {"Gemfile": "first\n"})
    assert Grading(locations, ledger).outcome("bundle install") == "allow"
