"""A rule for a script that is run by name holds only while that script stays as it was."""

import json
from pathlib import Path

import pytest

from tests.support.grading import Grading, make_locations
from tests.support.repo import write_files


def package(**scripts):
    return json.dumps({"scripts": scripts})


CHANGES = [
    ("npm run a", {"package.json": package(a="x")}, {"package.json": package(a="y")}),
    ("npm test", {"package.json": package(test="x")}, {"package.json": package(test="x", pretest="y")}),
    ("pnpm a", {"package.json": package(a="pnpm b", b="x")}, {"package.json": package(a="pnpm b", b="y")}),
    ("npm run a", {"package.json": package(a="./go.sh"), "go.sh": "x"}, {"go.sh": "y"}),
    ("pnpm --filter web a", {"apps/web/package.json": package(a="x")}, {"apps/web/package.json": package(a="y")}),
    ("cd web && npm run a", {}, {"web/package.json": package(a="y")}),
    ("npm install", {"package.json": "{}"}, {"package.json": '{"dependencies": {"left-pad": "1"}}'}),
    ("make a", {"Makefile": "a: b\n\tx\nb:\n\tx\n"}, {"Makefile": "a: b\n\tx\nb:\n\ty\n"}),
    ("make a", {"Makefile": "a:\n\t$(T)\n"}, {"Makefile": "T = y\na:\n\t$(T)\n"}),
    ("make a", {"Makefile": "include b.inc\n", "b.inc": "a:\n\tx\n"}, {"b.inc": "a:\n\ty\n"}),
    ("make test", {}, {"GNUmakefile": "test:\n\ty\n"}),
    ("just a", {"justfile": "a:\n  x\n"}, {"justfile": "a:\n  y\n"}),
    ("mise run a", {"mise.toml": '[tasks.a]\nrun = "x"\n'}, {"mise.toml": '[tasks.a]\nrun = "y"\n'}),
    ("mise run a:b", {"mise-tasks/a/b": "x"}, {"mise-tasks/a/b": "y"}),
    ("./check.sh", {"check.sh": "x"}, {"check.sh": "y"}),
    ("bash check.sh", {}, {"check.sh": "y"}),
    ("python src/app.py", {}, {"src/app.py": "y"}),
    ("pip install -r needs.txt", {"needs.txt": "x"}, {"needs.txt": "y"}),
]

UNRELATED = [
    ("npm run a", {"package.json": package(a="x")}, {"package.json": package(a="x", b="y")}),
    ("make a", {"Makefile": "a:\n\tx\n"}, {"Makefile": ".PHONY: b\na:\n\tx\n\nb:\n\ty\n"}),
    ("./check.sh", {"check.sh": "x\n"}, {"check.sh": "x\r\n"}),
]


def after_change(tmp_path, command, before, after):
    grading = Grading(make_locations(tmp_path))
    write_files(Path(grading.locations.root), before)
    grading.always(command)
    assert grading.verdict(command).outcome == "allow"
    write_files(Path(grading.locations.root), after)
    return grading.verdict(command)


@pytest.mark.parametrize(("command", "before", "after"), CHANGES)
def test_a_changed_script_is_asked_about_again(tmp_path, command, before, after):
    verdict = after_change(tmp_path, command, before, after)
    assert verdict.outcome == "ask"
    assert verdict.requirements[0].definition.text


@pytest.mark.parametrize(("command", "before", "after"), UNRELATED)
def test_a_change_beside_the_script_is_not(tmp_path, command, before, after):
    assert after_change(tmp_path, command, before, after).outcome == "allow"


def test_a_patch_that_deletes_an_opened_migration_is_its_own_question(tmp_path):
    grading = Grading(make_locations(tmp_path))
    patch = "--- a/migrations/0001_init.sql\n+++ {}\n@@ -1 +0,0 @@\n-CREATE TABLE users (id int);\n"
    write_files(Path(grading.locations.root), {"fix.patch": patch.format("b/migrations/0001_init.sql")})
    assert [
        requirement.gate for requirement in grading.verdict("git apply fix.patch").requirements if requirement.gate
    ] == ["write migrations/0001_init.sql"]
    grading.always("git apply fix.patch")
    write_files(Path(grading.locations.root), {"fix.patch": patch.format("/dev/null")})
    assert grading.outcome("git apply fix.patch") == "ask"
