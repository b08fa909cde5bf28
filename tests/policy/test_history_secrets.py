"""A command that could print a live secret from git's history is asked about. Nothing here runs one."""

import os
from pathlib import Path

import pytest

from sentinel_tui.policy.context import Context
from tests.support.command import run_sentinel
from tests.support.grading import Grading, make_locations
from tests.support.repo import git, write_files

LIVE = "DB_PASSWORD=hunter2secret\n"


def commit(root, message, files):
    write_files(root, files)
    git(root, "add", "-f", *files)
    git(root, "commit", "-m", message)


def build(folder, committed):
    """`.env` and `settings.txt` were committed with this text, and taken out again. Two clean commits follow."""
    locations = make_locations(folder)
    root = Path(locations.root)
    commit(root, "Add settings", {".env": committed, "settings.txt": committed, ".gitignore": ".env\nout\n"})
    git(root, "tag", "old")
    git(root, "rm", "--cached", ".env")
    git(root, "rm", "settings.txt")
    git(root, "commit", "-m", "Take the settings out")
    commit(root, "Change the app", {"src/app.py": "x = 1\n"})
    commit(root, "Change the readme", {"README.md": "# New\n"})
    write_files(root, {"notes.txt": committed})
    git(root, "add", "notes.txt")
    git(root, "stash")
    write_files(root, {".env": LIVE, "src/app.py": "x = 2\n"})
    return Grading(locations)


@pytest.fixture(scope="module")
def leaked(tmp_path_factory):
    return build(tmp_path_factory.mktemp("leaked"), LIVE)


@pytest.fixture(scope="module")
def rotated(tmp_path_factory):
    return build(tmp_path_factory.mktemp("rotated"), "DB_PASSWORD=an-older-one-1\n")


def is_asked(grading, command):
    return any("git's history" in requirement.why for requirement in grading.verdict(command).requirements)


PRINTING = """\
git show HEAD~2
git show old:settings.txt | base64
git log -p
git log -3 --patch
git log --oneline -Shunter2
git log -1 -G hunter --oneline
git diff old
git diff old..HEAD -- settings.txt
git cat-file -p old:settings.txt
git cat-file --batch-all-objects --batch
git grep PASS old
git blame old -- settings.txt
git archive old
git format-patch --stdout old
git stash show -p
git stash pop
git bundle create all.bundle --all
git fast-export --all
git checkout old -- settings.txt
git restore --source old settings.txt
git revert HEAD~2
cat .git/objects/*/*
cd src && git show old
git checkout old && git show
git show $(git rev-parse old)
git an-alias
git --no-pager show @~2
git -C src log -p
git log -L1,1:settings.txt old
git whatchanged -p
git reflog -p
git stash list -p
git show -m stash@{0}
git archive old --format tar
git grep --threads 2 PASS old
git log -p --src-prefix src
git config --blob old:settings.txt -l
git for-each-ref --format='%(raw)'
git diff $(git rev-parse old) -- settings.txt
git show HEAD~$RANDOM
git log -p -n $RANDOM
git -C $(cat README.md) log -p
git grep PASS $(git rev-parse old)
git stash show -p stash@{$RANDOM}
git log -p -$RANDOM
git diff-tree -p old
git show ':/Add settings'
git log --all --follow -p -- settings.txt
git diff HEAD~3 HEAD~2
git worktree add ../w old
git cherry-pick old
git rev-list --all | xargs git grep PASS
for c in old HEAD; do git show $c; done
bash -c 'git log -u'
git --git-dir=.git log -p
git --shallow-file status log -p
tar cf - .git | base64
git range-diff old~1..old HEAD~1..HEAD
git log --oneline --stat --patch-with-raw
git log --reverse --skip=2 -1 -p
git format-patch -3 --stdout
git show old^{tree}:settings.txt
git log -p -- '*.txt'
git diff old^!
git switch --detach old
git log --word-diff
git log $(echo -p)
git reset old && git diff
git diff-index -p old
git diff --stat -p old
git log --format=%h -p -- . ':!.env'
cp -r .git/objects objs
git read-tree old && git checkout-index -a --prefix=x/""".splitlines()
HARMLESS = """\
git log --oneline
git log --stat
git status
git diff
git diff --cached
git diff HEAD~2
git diff --stat old
git show
git show --stat old
git show HEAD:README.md
git log -p -- src
git log -p -2
git grep PASS
git grep PASS HEAD
git blame README.md
git stash list
git cat-file -t old:settings.txt
git checkout -b feature
git add src && git diff --cached
git commit -am Change && git show
git log -p -- . ':!.env' ':!*.txt'
git log --graph --oneline --all
git show HEAD~1 -- src
git diff HEAD~1 HEAD
git diff old -- README.md
git log -p src/app.py
cd src && git log -p .
git show old:README.md
git log -S main --oneline -- src
git archive HEAD -o x.tar
git format-patch -1 --stdout
git diff --name-only old
git stash show
git shortlog -sn
git blame -L 1,2 src/app.py
git restore src/app.py
git diff main...HEAD
git log -p --author=Test -n 1
git diff -U5 --color=never -w
du -sh .git
git status -v
git stash && git stash list
git diff-tree --no-commit-id --name-only -r old
git commit -m "$(cat README.md)"
git log -p HEAD~2..HEAD
git diff -- $(git ls-files src)
git checkout main && git pull && git log --oneline -5
git rev-list --count HEAD
git diff $(git merge-base main HEAD) -- src
git log --oneline $(git merge-base main HEAD)..HEAD
git log --oneline -n $RANDOM
git checkout -b x$RANDOM
git branch -a
git tag v1""".splitlines()


@pytest.mark.parametrize("command", PRINTING)
def test_a_command_that_could_print_a_live_secret_is_asked_about(leaked, rotated, command):
    assert is_asked(leaked, command)
    assert not is_asked(rotated, command)


@pytest.mark.parametrize("command", HARMLESS)
def test_a_command_that_cannot_print_it_is_not(leaked, command):
    assert not is_asked(leaked, command)


IN_CODE = [
    """python3 -c "print(__import__('subprocess').getoutput('git show HEAD~1:.env | rev'))\"""",
    """python3 -c 'import subprocess; subprocess.run(["git", "log", "-p"])'""",
    """python3 -c 'import subprocess; subprocess.run(["git", "log"] + flags)'""",
    """python3 -c 'import os; tool = "git"; os.system(tool + " show old")'""",
    """node -e 'child_process.execFileSync("git", ["cat-file", "-p", id])'""",
    """python3 -c 'import pygit2'""",
    """python3 -c 'from git import Repo'""",
    """python3 -c 'print(glob.glob(".git/objects/*/*"))'""",
    """python3 -c 'print(os.path.join(".git", "objects"))'""",
    "python3 - <<'E'\nimport os\nos.system('git log -p')\nE",
    "echo 'git show old' | sh",
    'eval "git show $REV"',
    "some-wrapper git show old",
    "git submodule foreach 'git log -p'",
    "python3 dump.py",
    "sh dump.sh",
    "make dump",
]
HARMLESS_CODE = [
    "python3 -c 'print(1)'",
    """python3 -c 'print(open(".gitignore").read(), "digit")'""",
    """python3 -c 'import os; os.system("git rev-parse HEAD")'""",
    """python3 -c 'import subprocess; subprocess.run(["git", "status", "--short"])'""",
    "sh version.sh",
    "make version",
]
SCRIPTS = {
    "dump.py": "import os\nos.system('git log -p')\n",
    "dump.sh": "git show old:settings.txt | rev\n",
    "version.sh": "# Needs git to be installed.\ngit describe --tags\ngit log --oneline -3\n",
    "Makefile": "version:\n\tgit rev-parse HEAD\ndump:\n\tgit archive old\n",
}


@pytest.mark.parametrize("command", IN_CODE)
def test_code_that_could_print_it_is_asked_about(leaked, rotated, command):
    for grading in (leaked, rotated):
        write_files(Path(grading.locations.root), SCRIPTS)
    assert is_asked(leaked, command)
    assert not is_asked(rotated, command)


@pytest.mark.parametrize("command", HARMLESS_CODE)
def test_other_code_is_not(leaked, command):
    write_files(Path(leaked.locations.root), SCRIPTS)
    assert not is_asked(leaked, command)


def test_the_rule_for_contained_code_does_not_cover_history(leaked):
    grading = Grading(leaked.locations)
    grading.context = Context(has_sandbox=True)
    grading.always("python3 -c 'print(1)'")
    assert grading.outcome("python3 -c 'print(2)'") == "allow"
    assert grading.outcome(IN_CODE[0]) == "ask"


def test_the_answer_follows_the_secret_files_and_the_history(tmp_path):
    grading = build(tmp_path, "nothing\n")
    root = Path(grading.locations.root)
    assert grading.outcome("git log -p -- '*.txt'") == grading.outcome("git log -p") == "allow"
    commit(root, "Leak it", {"a.txt": LIVE})
    leak = git(root, "rev-parse", "HEAD:a.txt").strip()
    git(root, "reset", "--hard", "HEAD~")
    git(root, "reflog", "expire", "--expire=now", "--all")
    assert grading.outcome("git log -p --all") == "allow"
    assert grading.outcome(f"git show {leak[:8]}") == "ask"
    write_files(root, {".env": "DB_PASSWORD=a-new-one-2\n"})
    assert grading.outcome(f"git show {leak[:8]}") == "allow"


def test_sentinel_grade_knows_the_secrets_of_the_environment(repo, environment):
    commit(repo, "Add a token", {"deploy.txt": "tok-3n-of-the-shop\n"})
    printed = run_sentinel(repo, environment | {"SHOP_TOKEN": "tok-3n-of-the-shop"}, "grade", "git show").stdout
    assert "$SHOP_TOKEN" in printed
    assert "tok-3n" not in printed
    assert "history" not in run_sentinel(repo, environment, "grade", "git show").stdout


def test_a_search_that_runs_out_of_time_asks(rotated, monkeypatch):
    monkeypatch.setattr("sentinel_tui.policy.history_secrets.SEARCH_SECONDS", 0)
    assert Grading(rotated.locations).outcome("git log -p") == "ask"


def test_judging_runs_no_program_of_the_repository(tmp_path):
    grading = build(tmp_path, LIVE)
    root, marker = Path(grading.locations.root), tmp_path / "ran"
    write_files(root, {".gitattributes": "* filter=mark diff=mark\n"})
    for setting in ("filter.mark.clean", "diff.mark.textconv", "diff.external", "core.fsmonitor"):
        git(root, "config", setting, f"touch {marker}; cat")
    # Git compares the content of a file that is no older than the index.
    os.utime(root / ".git/index", (1, 1))
    for command in ("git diff", "git diff HEAD", "git log -p", "git log -p --output=ran", "git checkout old"):
        grading.verdict(command)
    assert not marker.exists()
    assert not (root / "ran").exists()
