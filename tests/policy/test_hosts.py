"""The verdicts on network commands and on their connections, where only what undo cannot take back is asked."""

import subprocess

import pytest
from msgspec import structs

from sentinel_tui.policy.authority import Authority
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall, Write
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.context import Context, assumed_context
from sentinel_tui.policy.rules import Rule
from sentinel_tui.sandbox.network.connection import Connection
from tests.support.grading import Grading, make_locations, write_files

MANIFESTS = {
    "pyproject.toml": '[project]\nname = "app"\ndependencies = ["Old_One>=1"]\n',
    "package.json": '{"dependencies": {"left": "1"}}',
    "Cargo.toml": '[package]\nname = "app"\n[dependencies]\nserde = "1"\n',
    "go.mod": "module example.com/app\n\nrequire example.com/old v1.0.0\n",
}


def git(grading, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "-C", grading.locations.root, *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def grading(tmp_path):
    grading = Grading(make_locations(tmp_path))
    grading.context = structs.replace(assumed_context(None, is_contained=True), host_ports=frozenset({5432}))
    write_files(grading.locations, MANIFESTS)
    git(grading, "add", *MANIFESTS)
    git(grading, "commit", "-m", "Declare dependencies")
    git(grading, "remote", "add", "origin", "git@forge.test:me/app.git")
    return grading


def connect(grading, command, name, host, port=443, *, is_child=False):
    """The verdict on a connection by the command's program of that name, or by code that it started."""
    reading = grading.monitor.read(ToolCall("1", MAIN, "bash", command, (Exec(command),)))
    allowed = grading.monitor.decide(reading, grading.context)
    program = next(each for each in allowed.profile.programs if each.words[0] == name)
    connection = Connection("m", None if is_child else program, host, port, program, is_local=host == "localhost")
    context = Context(accepted=frozenset(allowed.requirements))
    return grading.monitor.decide_connection(reading, allowed, connection, context)


def packages(verdict):
    return [each.gate.split()[3] for each in verdict.requirements if each.kind == "dependency"]


def test_managers_share_one_answer_which_serves_no_other_code(grading):
    for command in ("uv run pytest", "cargo test", "go build ./...", "uv lock", "npm view left", "pnpm test"):
        assert grading.outcome(command) == "allow", command
    assert connect(grading, "uv run pytest", "uv", "pypi.org").outcome == "ask"
    assert connect(grading, "uv sync", "uv", "files.pythonhosted.org").is_allowed
    grading.always("uv sync")
    for command in ("npm ci && npm test", "pip install old-one", "python -m pip install -e ."):
        verdict = grading.verdict(command)
        assert verdict.is_allowed and not verdict.profile.network, command
    assert connect(grading, "cargo test", "cargo", "index.crates.io").is_allowed
    assert connect(grading, "uv run pytest", "uv", "pypi.org").is_allowed
    assert connect(grading, "uv run pytest", "uv", "other.test").outcome == "ask"
    assert connect(grading, "uv run pytest", "pytest", "pypi.org").outcome == "ask"
    assert connect(grading, "npm ci", "npm", "registry.npmjs.org", is_child=True).outcome == "ask"
    assert grading.outcome("npm publish") == "ask"


def test_a_changed_or_named_registry_asks_again(grading):
    write_files(grading.locations, {".npmrc": "registry=https://me:token@npm.test/a\n"})
    grading.always("npm ci")
    assert not any("token" in rule.target for rule in grading.monitor.ledgers[0].contents().rules)
    assert grading.outcome("npm ci") == "allow"
    for command in ("npm ci --registry https://npm.test/b", "UV_INDEX_URL=https://other.test uv sync"):
        assert grading.outcome(command) == "ask", command
    write_files(grading.locations, {".npmrc": "registry=https://npm.test/b\n"})
    assert "has changed" in grading.verdict("npm ci").reason
    assert connect(grading, "npm view left", "npm", "npm.test").outcome == "ask"


def test_a_named_dependency_is_one_card_that_covers_the_next_build(grading):
    script = '# /// script\r\n# dependencies = [\r\n#   "Inline>1",\r\n# ]\r\n# ///\r\nimport inline\r\n'
    write_files(grading.locations, {"script.py": script, "more.txt": "# /// script\n# ///\nlisted\n"})
    for command, expected in {
        "uv add --group tests 'New_One[x]>=2' old-one": ["new-one"],
        "python -m pip install x": ["x"],
        "pnpm add -D @a/b@1": ["@a/b"],
        "go get example.com/new@v1 example.com/old/part": ["example.com/new"],
        "npx -y cowsay hi": ["cowsay"],
        "npx -p one two": ["one"],
        "uvx ruff@1 check .": ["ruff"],
        "uv run --with x pytest": ["x"],
        "go run example.com/tool@v1": ["example.com/tool"],
        "go install example.com/tool@v1": ["example.com/tool"],
        "cargo install tool": ["tool"],
        "cargo install --path .": [],
        "uv tool install tool": ["tool"],
        "uv run script.py": ["inline"],
        "uv run --script script.py": ["inline"],
        "uv run ruff check script.py": [],
        "uv run --with-requirements .env python -c 1": [],
        "uv run --with-requirements more.txt python -c 1": ["listed"],
    }.items():
        assert packages(grading.verdict(command)) == expected, command
    added = grading.verdict("cargo add closeto")
    assert {f"{grading.locations.root}/Cargo.{ending}" for ending in ("toml", "lock")} <= set(added.writes)
    grading.monitor.open_gates(added)
    write_files(grading.locations, {"Cargo.toml": MANIFESTS["Cargo.toml"] + 'closeto = "1"\n'})
    assert grading.outcome("cargo test") == "allow"
    assert connect(grading, "cargo test", "cargo", "static.crates.io").is_allowed
    go_mod = f"{grading.locations.root}/go.mod"
    assert go_mod not in grading.verdict("go mod tidy").writes
    grading.monitor.open_gates(grading.verdict("go get example.com/new"))
    assert go_mod in grading.verdict("go mod tidy").writes
    assert go_mod not in grading.verdict("go test ./...").writes


def test_a_dependency_written_into_a_manifest_asks_even_once_committed(grading):
    grading.always("uv sync")
    edits = {
        "pyproject.toml": MANIFESTS["pyproject.toml"] + '[dependency-groups]\ndev = ["a"]\n',
        "web/package.json": '\ufeff{"dependencies": {"left": "npm:b@1", "own": "workspace:*"}}',
        "Cargo.toml": MANIFESTS["Cargo.toml"] + 'c = "1"\nnear = { path = "near" }\n',
        "main.go": 'import (\n"fmt"\n"example.com/d"\n"example.com/app/x"\n)\n',
    }
    write_files(grading.locations, edits)
    git(grading, "add", *edits)
    git(grading, "commit", "-m", "Add more")
    expected = {"uv run pytest": "a", "pnpm install": "b", "cargo build": "c", "go mod tidy": "example.com/d"}
    for command, name in expected.items():
        assert packages(grading.verdict(command)) == [name], command
    assert grading.outcome("cargo fmt && pnpm test") == "allow"


def test_a_manifests_edit_that_is_asked_about_names_its_new_packages(grading):
    text = MANIFESTS["Cargo.toml"] + 'closeto = "1"\n'
    edit = ToolCall("1", MAIN, "edit", "Cargo.toml", (Write("Cargo.toml", text),))
    assert grading.monitor.judge(edit, grading.context).is_allowed
    grading.monitor.authority = Authority([Capability("write", "src", "command line")])
    asked = grading.monitor.judge(edit, grading.context)
    assert packages(asked) == ["closeto"] and asked.requirements[0].kind == "dependency"
    grading.monitor.open_gates(asked)
    write_files(grading.locations, {"Cargo.toml": text})
    assert grading.outcome("cargo test") == "allow"
    assert connect(grading, "cargo test", "cargo", "static.crates.io").is_allowed


def test_one_answer_covers_an_index_and_its_packages_for_other_code(grading):
    asked = connect(grading, "python -m build", "python", "pypi.org", is_child=True)
    grading.monitor.remember(MAIN, asked, "")
    assert connect(grading, "python -m build", "python", "files.pythonhosted.org", is_child=True).is_allowed
    assert connect(grading, "pytest", "pytest", "files.pythonhosted.org", is_child=True).outcome == "ask"


def test_a_check_allows_only_the_persons_own_registries_for_its_manager(grading):
    def allowed(check):
        return {each.target.removesuffix(":443") for each in grading.monitor.unheld_registries_of_check(check)}

    settings = '[[index]]\nurl = "https://{}/simple"\n'
    home_file = f"{grading.locations.home}/.config/uv/uv.toml"
    write_files(grading.locations, {home_file: settings.format("mine.test"), "uv.toml": settings.format("theirs.test")})
    assert allowed("uv run pytest test_offline.py && true") == {"mine.test", "pypi.org", "files.pythonhosted.org"}
    for check in ("pytest", "npm test", "go test ./...", "cargo test --offline", "UV_OFFLINE=1 uv run pytest", "X=1"):
        assert not allowed(check), check
    write_files(grading.locations, {"uv.toml": settings.format("mine.test/other")})
    assert "mine.test" not in allowed("uv run pytest")
    write_files(grading.locations, {home_file: settings.format("me:hunter2@mine.test")})
    assert not allowed("uv run pytest")
    netrc = {f"{grading.locations.home}/.netrc": "machine mine.test login me password hunter2\n"}
    write_files(grading.locations, {home_file: settings.format("mine.test"), **netrc})
    assert not allowed("uv run pytest")


def test_a_check_that_meets_a_new_dependency_keeps_its_manager_but_not_git(grading):
    write_files(grading.locations, {"Cargo.toml": MANIFESTS["Cargo.toml"] + 'closeto = "1"\n'})
    command = "cargo test && git push"
    reading = grading.monitor.read(ToolCall("1", MAIN, "check", command, (Exec(command),)))
    allowed = grading.monitor.decide(reading, structs.replace(grading.context, is_check=True))
    [cargo] = allowed.profile.programs
    connection = Connection("m", cargo, "index.crates.io", 443, cargo, is_local=False)
    assert packages(grading.monitor.decide_connection(reading, allowed, connection, Context())) == ["closeto"]


def test_fetches_share_one_answer_and_a_push_has_its_own(grading):
    grading.always("git fetch")
    for command in ("git pull", "git ls-remote origin", "git fetch origin main && pytest"):
        assert grading.outcome(command) == "allow", command
    assert grading.outcome("git fetch https://other.test/x") == "ask"
    push = "git push origin main && pytest"
    assert {each.rule.by for each in grading.verdict(push).requirements} == {"git push origin main"}
    assert connect(grading, push, "git", "forge.test", 22).is_allowed
    assert connect(grading, push, "git", "forge.test", 22, is_child=True).outcome == "ask"
    verdict = grading.always(push).verdict(push)
    assert verdict.is_allowed and not verdict.profile.network
    git(grading, "remote", "set-url", "origin", "https://other.test/app")
    assert grading.outcome(push) == grading.outcome("git fetch") == "ask"


def test_code_that_names_a_port_of_the_host_is_asked_about_when_it_connects(grading):
    command = "python check.py http://localhost:5432/db; pytest"
    assert (grading.outcome(command), grading.verdict(command).profile.host_ports) == ("allow", set())
    assert connect(grading, command, "python", "localhost", 5432).outcome == "ask"
    grading.monitor.ledgers[0].add([Rule("host", "localhost:5432")])
    assert connect(grading, command, "python", "localhost", 5432).is_allowed


def test_host_rules(grading):
    curl, ledger = "curl -s https://api.test/x | python x.py", grading.monitor.ledgers[0]
    assert [each.rule.target for each in grading.verdict(curl).requirements] == ["api.test:443"]
    assert connect(grading, curl, "curl", "api.test").is_allowed
    assert connect(grading, curl, "python", "api.test").outcome == "ask"
    assert grading.outcome("curl localhost:3000") == "allow"
    assert grading.outcome("curl localhost:5432") == "ask"
    assert connect(grading, "psql -h localhost -c 'select 1'", "psql", "localhost", 5432).is_allowed
    ledger.add([Rule("host", "api.test"), Rule("host", "127.0.0.1:5432"), Rule("host", "localhost")])
    assert grading.outcome(curl) == grading.outcome("curl localhost:5432") == "allow"
    assert connect(grading, "pytest", "pytest", "localhost", 5432).is_allowed
    assert connect(grading, "pytest", "pytest", "localhost", 22).outcome == "ask"


def test_a_rule_for_the_whole_network_keeps_working_but_yields_to_a_deny_rule(grading):
    ledger = grading.monitor.ledgers[0]
    ledger.add([Rule("shape", "curl a.test")])
    verdict = grading.verdict("curl https://a.test")
    assert verdict.is_allowed and verdict.profile.network
    assert grading.outcome("curl https://a.test; curl b.test") == "ask"
    ledger.add([Rule("host", "b.test", "deny")])
    assert not grading.verdict("curl https://a.test").profile.network
    assert connect(grading, "curl https://a.test", "curl", "c.test").is_allowed
    assert connect(grading, "curl https://a.test", "curl", "b.test").outcome == "refuse"
    assert grading.outcome("curl https://b.test") == grading.outcome("ssh me@b.test") == "refuse"


def test_a_registrys_token_is_not_shared_unasked(grading):
    grading.always("npm ci")
    write_files(grading.locations, {"../home/.npmrc": "//registry.npmjs.org/:_authToken=abc\n"})
    assert grading.outcome("npm ci") == "allow"
    assert grading.outcome("npm ci && node x.js") == "ask"
    for change in ("echo '{}' > binding.gyp", "cp README.md package.json", "git switch other", "git stash pop"):
        asked = grading.verdict(f"{change} && npm ci").requirements
        assert any("registry's token" in each.why for each in asked), change
    assert not any("token" in each.why for each in grading.verdict("git add -A && npm ci && git stash").requirements)
    assert not grading.verdict("uv run pytest").profile.revealed
    write_files(grading.locations, {"../home/.pip/pip.conf": "index-url = https://me:abc@py.test/simple\n"})
    assert f"{grading.locations.home}/.pip/pip.conf" in grading.verdict("pip install old-one").profile.revealed
    assert not grading.verdict("uv run pytest").profile.revealed
    write_files(grading.locations, {"package.json": '{"scripts": {"postinstall": "node x.js"}}'})
    assert grading.outcome("npm ci") == "ask"
