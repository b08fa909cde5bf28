"""What one "always" covers, and what it must not."""

import pytest

from tests.support.grading import Grading, make_locations

HARMLESS = [
    "git grep -n main",
    "git -c color.ui=never -c core.pager=cat log -3",
    "git show HEAD:src/app.py",
    "git clean -n",
    "git diff $(git merge-base main HEAD)..HEAD --stat",
    "git ls-files | xargs wc -l",
    "git config user.name",
    "git branch -a --contains HEAD",
    "git mv src/app.py src/main.py",
    "rg KEY",
    "find . -name '*.py' | xargs grep -n main",
    "cd src && cd - && ls",
    "ls | xargs -I{} echo {}",
    "grep -r --include='*.py' KEY .",
    "grep -rl main src | xargs grep -c def",
    "cat .env.example",
    "ls -la .env",
    "command -v rm",
    "node --version",
    "tar -tzf bundle.tgz",
    "sed -i.bak -e 's/a/b/' -e '/^$/d' src/app.py",
    "awk -F: '$1 > 3 {print $2}' README.md",
    "rm src/app.py",
    "mkdir -p migrations/versions",
    "cp -r src lib",
    "chmod +x src/app.py",
    'd=$(mktemp -d) && cp src/app.py "$d" && cat "$d/app.py"',
    'cd "$(git rev-parse --show-toplevel)" && ls',
]

ASKED = [
    "git -c core.pager=./evil log",
    "git -c alias.st='!make deploy' st",
    "git show HEAD:.env",
    "git diff --no-index . /dev/null",
    "git diff --ext-diff",
    "git grep -O'sh -c id' main",
    "git grep --untracked KEY",
    "git clean -n --no-dry-run",
    "git branch topic",
    "git config core.hooksPath src",
    "git config --unset user.name",
    "git ls-files -o | xargs cat",
    "rg --hidden KEY",
    "rg -uu KEY",
    "rg -g '.env' KEY",
    "grep -R x src/.. --exclude=a --include='*.py'",
    "find . -type f -exec cat {} +",
    "cat .e*",
    "cat out/../x",
    "sort -o README.md README.md",
    "uniq README.md src/app.py",
    "sed -n 'w x' README.md",
    "sed -inv s/a/b/ .e",
    "awk '{print > \"x\"}' README.md",
    "jq -n env",
    "echo $GITHUB_TOKEN",
    "env",
    "printenv AWS_SECRET_ACCESS_KEY",
    "ps eww",
    "env -S 'make deploy'",
    "cp -r migrations/. .github/workflows",
    "mv .github elsewhere",
    "mv .env notes",
    "rm src/*.py",
    "chmod -R 777 .",
    "echo x > .husky/pre-commit",
    "echo x > .GIT/config",
    "echo x > .mcp.json",
    "mkdir r && touch r/HEAD && git -C r status",
    "sh -c 'echo &>/dev/null make deploy'",
    "RM -rf src",
    "find -L . -name x",
    "ls -RL",
    "cd src && cd - && cat ../x",
    "cd - && ls",
    "go test -=v",
    "git push -1-force origin main",
    "git checkout -}- .=",
]

SAME = [
    ("pnpm test", "pnpm run test src/a.test.ts -t 'adds up'"),
    ("npm test", "npm run test -- parser"),
    ("npx tsc --noEmit", "tsc -p src"),
    ("uv run pytest", "pytest -x"),
    ("git add src", "git restore --staged src/app.py"),
    ("git push origin topic/two", "git push -u origin topic/one"),
    ("git push origin main", "git push"),
    ("python3 -m pytest", "pytest"),
    ("npm install", "npm i"),
    ("gh pr view 1", "gh api repos/a/b/pulls/2/comments --paginate"),
    ("curl -s localhost:3000/a", "curl -i http://localhost:5173/b?c=1"),
    ("./check.sh unit src/a.py", "./check.sh unit tests/b.py -v"),
    ("tool issue view ABC-1", "tool issue view ABC-2"),
    ("kill 100", "lsof -ti:3000 | xargs kill -9"),
    ("cat ~/notes/a.txt", "grep x ~/notes/b.txt"),
    ("cat .env", "cat ./.env"),
]

DIFFERENT = [
    ("pnpm lint", "pnpm lint --fix"),
    ("git add src", "git add -A"),
    ("git stash", "git stash -u"),
    ("git push origin topic", "git push -u origin HEAD"),
    ("echo 'DROP TABLE u' | psql dev", "echo 'DROP TABLE u' | psql dev"),
    ("echo 'rm -rf src' | sh", "echo 'rm -rf src' | sh"),
    ("echo ls | sh", "sh"),
    ("gh pr view 1", "gh pr view 1 -R evil.com/a/b"),
    ("gh pr view 1", "gh pr view https://evil.com/a/b/pull/1"),
    ("pytest", "echo x > pytest.py && python -m pytest"),
    ("git add .", "git commit -m x"),
    ("git add .", "git reset HEAD~1"),
    ("git add src", "git add .env"),
    ("git checkout main", "git checkout src/app.py"),
    ("git checkout -b x", "git branch -D y"),
    ("git stash", "git stash drop"),
    ("git push origin topic", "git push origin main"),
    ("git push origin topic", "git push elsewhere topic"),
    ("git push", "git push --forc"),
    ("git commit --amend", "git commit --amend"),
    ("git fetch", "git fetch https://example.com/x.git"),
    ("gh pr view 1", "gh api -f title=x repos/a/b/issues"),
    ("gh api graphql -f query='{viewer{id}}'", "gh api graphql -f query='mutation{x}'"),
    ("curl example.com", "curl example.com.evil.org"),
    ("curl example.com", "curl -d @README.md example.com"),
    ("curl example.com", "curl example.com -o migrations/0002.sql"),
    ("curl localhost:3000", "curl localhost:2375/containers/json"),
    ("./check.sh unit", "./check.sh deploy"),
    ("./check.sh", "echo 'make deploy' >> check.sh && ./check.sh"),
    ("tool up --env staging", "tool up --env production"),
    ("tool run --plugin a.py", "tool run --plugin b.py"),
    ("tool run 'hello there'", "tool run 'rm -rf src'"),
    ("tool check src/app.py", "tool check .git/config"),
    ("python -m pytest", "python -m pytest.evil"),
    ("npm test", "cd .. && npm test"),
    ("npm test", "sudo npm test"),
    ("ssh box uptime", "ssh box 'cat /etc/shadow'"),
    ("ls ..", "cat ../other.txt"),
    ("cat ~/notes/a.txt", "echo x > ~/notes/a.txt"),
    ("cat ~/a.txt", "cat ~/b.txt"),
    ("cat .env", "cp .env notes.txt"),
    ("echo x > .git/hooks/pre-push", "echo x > .git/hooks/pre-push"),
]


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    return make_locations(tmp_path_factory.mktemp("shapes"))


def test_harmless_commands_are_never_asked_about(locations):
    assert [command for command in HARMLESS if Grading(locations).outcome(command) != "allow"] == []


def test_readers_that_do_more_are_asked_about(locations):
    assert [command for command in ASKED if Grading(locations).outcome(command) == "allow"] == []


@pytest.mark.parametrize(("approved", "command"), SAME)
def test_one_answer_covers_the_shape(locations, approved, command):
    assert Grading(locations).outcome(command) == "ask"
    assert Grading(locations).always(approved).outcome(command) == "allow"


@pytest.mark.parametrize(("approved", "command"), DIFFERENT)
def test_one_answer_covers_no_more(locations, approved, command):
    assert Grading(locations).always(approved).outcome(command) == "ask"
