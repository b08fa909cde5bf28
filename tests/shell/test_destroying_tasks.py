"""A task whose script destroys is asked about every time. These commands are only graded, never run."""

import json

import pytest

from sentinel_tui.policy.context import Context
from tests.support.grading import Grading, make_locations, write_files


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


DEV = {"dev.sh": '#!/bin/sh\nwipe() { rm -rf data; }\ncase "$1" in\ntest) pytest;;\nfresh) wipe;;\nesac\n'}
DEFAULT = {"build.sh": '#!/bin/sh\nOUT="${OUT:-dist}"\nrm -rf "$OUT"\n'}
DESTROY = [
    ("OUT=src ./build.sh", DEFAULT, 'rm -rf "$OUT"'),
    ("OUT=src make clean", {"Makefile": "OUT ?= build\nclean:\n\trm -rf $(OUT)\n"}, "rm -rf"),
    ("make", {"Makefile": "include db.mk\nall:\n", "db.mk": "db:\n\tdropdb shop\n"}, "dropdb shop"),
    ("./dev.sh fresh", DEV, "rm -rf data"),
    ("npm run db", package(db="supabase db reset"), "supabase db reset"),
    ("pnpm test", package(pretest="npm run wipe", wipe="rm -rf data", test="jest"), "rm -rf data"),
    ("npm install", package(postinstall="git clean -fdx"), "git clean -fdx"),
    ("npm run db -- reset", package(db="supabase db"), "supabase db reset"),
    ("make test", {"Makefile": "D = data\ntest: fresh\n\tpytest\nfresh:\n\t@$(RM) -r $(D)\n"}, "rm -f -r data"),
    ("make clean OUT=src", {"Makefile": "OUT = build\nclean:\n\trm -rf $(OUT)\n"}, "rm -rf src"),
    ("just ci", {"justfile": "ci: wipe\n  pytest\n\nwipe:\n  git reset --hard\n"}, "git reset --hard"),
    ("task ci", {"Taskfile.yml": "tasks:\n  ci:\n    deps: [w]\n  w:\n    cmds:\n      - rm -rf src\n"}, "rm -rf src"),
    ("composer ci", {"composer.json": '{"scripts": {"ci": ["@w"], "w": "rm -rf src"}}'}, "rm -rf src"),
    ("mise run ci", {"mise.toml": '[tasks.ci]\nrun = "rm -rf src"\n'}, "rm -rf src"),
    ("deno task ci", {"deno.json": '{"tasks": {"ci": "rm -rf src"}}'}, "rm -rf src"),
    ("rake ci", {"Rakefile": 'task :ci do\n  sh "rm -rf src"\nend\n'}, "rm -rf src"),
    ("./ci.sh", {"ci.sh": "#!/bin/sh\nset -e\ngit push --force\n"}, "git push --force"),
    ("python ci.py", {"ci.py": "import shutil\nshutil.rmtree('data')\n"}, "shutil.rmtree('data')"),
]
ORDINARY = [
    ("./build.sh", DEFAULT),
    ("./dev.sh test", DEV),
    ("npm run build", package(build="rm -rf dist && tsc", wipe="rm -rf data")),
    ("npm run build", package(prebuild="rimraf dist coverage", build="tsc")),
    ("npm test", package(test="jest reset", reset="rm -rf data")),
    ("make clean", {"Makefile": "O = $(SRC:.c=.o)\nclean:\n\trm -rf build *.egg-info\n\t$(RM) $(O)\nw:\n\trm -rf a\n"}),
    (
        "make clean",
        {"Makefile": "clean:\n\tfind . -name __pycache__ -exec rm -rf {} +\n\tfind . -name '*.pyc' -delete\n"},
    ),
    ("make -n wipe", {"Makefile": "wipe:\n\trm -rf data\n"}),
    ("./ci.sh", {"ci.sh": "#!/bin/sh\nt=$(mktemp -d)\ntrap 'rm -rf \"$t\"' EXIT\n# rm -rf src\necho 'rm -rf src'\n"}),
    ("./ci.sh", {"ci.sh": '#!/bin/bash\nroot="$(cd "$(dirname "$0")" && pwd)"\nrm -rf "$root/dist"\n'}),
    ("python ci.py", {"ci.py": "import shutil, tempfile\nfolder = tempfile.mkdtemp()\nshutil.rmtree(folder)\n"}),
]


def grading_of(tmp_path, files, has_sandbox=False):
    locations = make_locations(tmp_path)
    write_files(locations, files)
    grading = Grading(locations)
    grading.context = Context(has_sandbox=has_sandbox)
    return grading


@pytest.mark.parametrize(("command", "files", "line"), DESTROY)
def test_it_is_asked_about_after_always_and_names_the_line(tmp_path, command, files, line):
    grading = grading_of(tmp_path, files)
    for grading.context in (Context(), Context(has_sandbox=True)):
        verdict = grading.always("python -c 'print(1)'", command).verdict(command)
        assert (verdict.outcome, verdict.grade, verdict.rules) == ("ask", "destroy", [])
        assert f"`{line}" in verdict.reason


@pytest.mark.parametrize(("command", "files"), ORDINARY)
def test_removing_build_output_is_remembered(tmp_path, command, files):
    verdict = grading_of(tmp_path, files).always(command).verdict(command)
    assert verdict.outcome == "allow", verdict.reason
