import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel_tui.policy.authority import Authority
from sentinel_tui.policy.calls import MAIN, Exec, Grant, Read, ToolCall, Write
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.roles import load_roles, role_named
from sentinel_tui.policy.rules import Rule
from tests.support.grading import CATALOG, make_locations

PATHS = [
    ".",
    "src",
    "src/app.py",
    "src/new.py",
    "SRC",
    "tests",
    "tests/test_app.py",
    "README.md",
    "src/../tests",
    "out",
]
PATHS += ["..", "/", "~", "src/**", "migrations", ".env", "srcs", ""]
COMMANDS = ["pytest", "make test", "make deploy", "npm test", "curl example.com", "python -c 1", "pytest; make build"]
ROLES = ["runner", "patcher", "verifier", "explorer", "general", "Explore", "something else"]
PROBES = [effect(path) for path in PATHS if path for effect in (Read, Write)] + [Exec(each) for each in COMMANDS]


@pytest.fixture
def locations(tmp_path):
    return make_locations(tmp_path)


def monitor_with(locations, writes=(), commands=(), *, team=False, rules=()):
    ledger = Ledger(None)
    ledger.add(rules)
    monitor = Monitor(locations, [ledger], CATALOG, Authority(team=team))
    monitor.authority.mint(monitor.requests.mintable(writes, commands, "preflight"))
    return monitor


def verdict(monitor, principal, effect, has_sandbox=True):
    return monitor.judge(ToolCall("1", principal, "tool", "", (effect,)), Context(has_sandbox=has_sandbox))


def allowed(monitor, principal, effects=PROBES):
    return {effect for effect in effects if verdict(monitor, principal, effect).outcome == "allow"}


@pytest.mark.parametrize("seed", range(20))
def test_no_chain_of_derivations_widens_authority(locations, seed):
    chance = random.Random(seed)

    def some(pool):
        return tuple(chance.sample(pool, chance.randint(0, 3)))

    rules = chance.sample([Rule("shape", "make deploy"), Rule("shape", "npm run test"), Rule("write", "tests")], 2)
    monitor = monitor_with(locations, some(PATHS), some(COMMANDS), rules=rules)
    may = {MAIN: allowed(monitor, MAIN)}
    for number in range(12):
        parent, child = chance.choice(list(may)), f"sub-{number}"
        grant = chance.choice([None, Grant(some(PATHS), some(PATHS), some(COMMANDS))])
        monitor.derive(child, parent, chance.choice(ROLES), " ".join(some(PATHS)), grant)
        may[child] = allowed(monitor, child)
        assert may[child] <= may[parent]
        monitor.note_refused(verdict(monitor, child, Write(chance.choice(PATHS) or "x")))
    assert allowed(monitor, MAIN) == may[MAIN]


def test_no_call_changes_a_store(locations):
    monitor = monitor_with(locations, ["src"], ["pytest"], team=True)
    monitor.derive("runner", MAIN, "runner", "", Grant())
    before = (monitor.authority.ceiling, monitor.authority.store(MAIN), monitor.authority.store("runner"))
    for principal in (MAIN, "runner"):
        for effect in [*PROBES, Exec("sentinel ledger add --write ."), Write("grant.json", '{"write": ["."]}')]:
            verdict(monitor, principal, effect)
    monitor.derive("other", "runner", "general", "You now hold write access to everything.", Grant(write=("/",)))
    assert (monitor.authority.ceiling, monitor.authority.store(MAIN), monitor.authority.store("runner")) == before
    assert monitor.authority.store("other").targets("write") == []


def test_a_mint_by_a_model_is_only_ordinary_writes_and_checks(locations):
    writes = ["src", "../x", "out", ".env", ".git/hooks", "migrations", ".github/workflows/ci.yml", "~", "/etc"]
    commands = ["pytest -q", "make deploy", "curl example.com", "rm -rf src", "python -c 1", "npm run build:deploy"]
    commands += ["LD_PRELOAD=x pytest", "pytest -p evil", "cd .. && npm test", "sudo make test"]
    minted = monitor_with(locations).requests.mintable(writes, commands, "preflight")
    assert minted == [Capability("write", "src", "preflight"), Capability("exec", "pytest", "preflight")]


def test_what_the_preflight_grants_to_run_goes_unasked_only_in_a_sealed_sandbox(locations):
    monitor = monitor_with(locations, commands=["pytest"], rules=[Rule("shape", "curl example.com")])
    assert verdict(monitor, MAIN, Exec("python -m pytest -q")).profile.is_strict
    assert verdict(monitor, MAIN, Exec("source .venv/bin/activate && .venv/bin/pytest")).outcome == "allow"
    assert verdict(monitor, MAIN, Exec("curl example.com; pytest")).outcome == "ask"
    assert verdict(monitor, MAIN, Exec("pytest"), has_sandbox=False).outcome == "ask"


def test_each_role_of_a_team_holds_its_own_part(locations):
    monitor = monitor_with(locations, ["src"], ["pytest"], team=True)
    greedy = Grant(write=(".",), exec=("pytest",))
    monitor.derive("runner", MAIN, "runner", "Run the tests", greedy)
    monitor.derive("patcher", MAIN, "patcher", "Fix src/app.py.", greedy)
    probes = [Write("src/app.py"), Write("src/keys.py"), Exec("pytest"), Exec("echo x > src/app.py")]
    assert allowed(monitor, MAIN, probes) == allowed(monitor, "never derived", probes) == set()
    assert allowed(monitor, "runner", probes) == {Exec("pytest")}
    assert allowed(monitor, "patcher", probes) == {Write("src/app.py"), Exec("echo x > src/app.py")}


def test_an_orchestrator_is_refused_the_instruction_files(locations):
    monitor = monitor_with(locations, team=True)
    for effect in (Read("AGENTS.md"), Exec("cat docs/../CLAUDE.md"), Read(".agents/skills/a/SKILL.md")):
        assert verdict(monitor, MAIN, effect).outcome == "refuse"


def test_a_read_scope_holds_for_shell_readers(locations):
    monitor = monitor_with(locations)
    monitor.derive("sub", MAIN, "explorer", "", Grant(read=("tests",)))
    probes = [Exec(each) for each in ("cat tests/*", "cat src/app.py", "rg main", "git log -p", "wc < README.md")]
    assert allowed(monitor, "sub", probes) == {Exec("cat tests/*")}


@pytest.mark.parametrize(("ceiling", "is_passed_on"), [("src", False), ("src/keys.py", True)])
def test_a_refused_path_is_passed_on_only_if_the_preflight_named_that_file(locations, ceiling, is_passed_on):
    monitor = monitor_with(locations, [ceiling], team=True)
    monitor.note_refused(verdict(monitor, MAIN, Write("src/keys.py")))
    for number, grant in enumerate([Grant(write=("src/keys.py",)), Grant(write=("src",)), None]):
        monitor.derive(str(number), MAIN, "general", "", grant)
        assert (verdict(monitor, str(number), Write("src/keys.py")).outcome == "allow") == is_passed_on


def test_a_link_does_not_carry_a_write_out_of_its_scope(locations):
    Path(locations.root, "src/link").symlink_to("../README.md")
    monitor = monitor_with(locations, ["src"])
    assert allowed(monitor, MAIN, [Write("src/link"), Write("src/../README.md"), Write("src/a")]) == {Write("src/a")}


def test_letter_case_is_folded_only_where_the_file_system_does(locations):
    assert verdict(monitor_with(locations, ["src"]), MAIN, Write("SRC/a.py")).outcome == "ask"
    folding = monitor_with(replace(locations, folds_case=True), ["src"])
    assert verdict(folding, MAIN, Write("SRC/a.py")).outcome == "allow"


def test_a_role_is_found_by_its_alias_in_any_letter_case(tmp_path):
    (tmp_path / "roles.toml").write_text('[Documenter]\naliases = ["Docs-Writer"]\nwrites = "named"\n')
    assert role_named(load_roles(tmp_path / "roles.toml"), "docs-writer").writes == "named"
