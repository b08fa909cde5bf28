import subprocess

import pytest
from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.cards import gate
from sentinel_tui.cards.approval import approval_card
from sentinel_tui.cards.gate import NOT_KNOWN, gate_details
from sentinel_tui.cards.write_preview import WritePreview
from sentinel_tui.workspace.policy_loader import locations_of, monitor_for
from sentinel_tui.workspace.rules.approvals import ApprovalStore
from sentinel_tui.workspace.rules.replay import command_call
from tests.support.driver import bash, write
from tests.support.repo import git, write_files

FIRST = "migrations/0001_init.sql"
OLD, DROP = "CREATE TABLE users (id int);\n", "DROP TABLE users;\n"
PATCH = f"--- a/{FIRST}\n+++ b/{FIRST}\n@@ -1 +1 @@\n-{OLD}+{DROP}"
ROUTES = {
    "write": write(FIRST, DROP),
    "edit": Reply(calls=(Call("edit", {"path": FIRST, "old": OLD, "new": DROP}),)),
    "echo": bash(f"echo 'DROP TABLE users;' > {FIRST}"),
    "heredoc": bash(f"cd migrations && cat > 0001_init.sql <<'EOF'\n{DROP}EOF"),
    "tee": bash(f"printf '%s\\n' 'DROP TABLE users;' | tee {FIRST} >/dev/null"),
    "sed": bash(f"sed -i -e 's/CREATE/DROP/' -e 's/ (.*)//' {FIRST}"),
    "mv": bash(f"mv new/0001_init.sql {FIRST}"),
    "cp -r": bash("cp -r new/. migrations"),
    "git apply": bash("git apply fix.patch"),
    "link to it": bash("cat new/0001_init.sql > alias"),
}


@pytest.fixture(autouse=True)
def files(repo):
    write_files(repo, {"new/0001_init.sql": DROP, "fix.patch": PATCH, "migrations/0002_more.sql": "SELECT 1;\n"})
    (repo / "alias").symlink_to(FIRST)


def shown(card):
    return "\n".join(f"{detail.title}\n{detail.text}" for detail in card.details)


@pytest.mark.parametrize("route", ROUTES)
async def test_each_route_asks_once_and_a_rejection_opens_nothing(drive, repo, route):
    script = (ROUTES[route], ROUTES[route], bash(f"echo '-- more' >> {FIRST}"))
    # `git apply` needs a yes of its own, so its "once" opens no gate.
    yes = "always" if route == "git apply" else "once"
    async with drive(*script, answers=["reject", yes, "reject"], sandbox=False) as driver:
        await driver.turn("go")
    assert [card.kind for card in driver.cards] == ["gate", "gate"]
    text = shown(driver.cards[1])
    assert text.index("committed, but not pushed") < text.index("Drops data: DROP TABLE users") < text.index(f"-{OLD}")
    assert "Followed by: 0002_more.sql" in text
    assert (repo / FIRST).read_text() == f"{DROP}-- more\n"


@pytest.mark.parametrize("spelling", ["migrations/0003_link.sql", "new/0001_init.sql"])
async def test_a_gated_name_that_is_a_link_gates_its_target(drive, repo, spelling):
    (repo / "migrations/0003_link.sql").symlink_to("../new/0001_init.sql")
    git(repo, "add", "-A")
    async with drive(write(spelling, "TRUNCATE users;\n"), answers=["reject"], sandbox=False) as driver:
        await driver.turn("go")
    [card] = driver.cards
    assert "Drops data: TRUNCATE users" in shown(card)
    assert (repo / "new/0001_init.sql").read_text() == DROP


async def test_deleting_is_its_own_question_and_a_folder_names_its_files(drive, repo):
    write_files(repo, {"api/db/migrate/1_a.rb": "", "api/Jenkinsfile": "", "api/main.rb": ""})
    script = (write(FIRST, DROP), bash(f"rm {FIRST}"), bash("rm -r api"))
    async with drive(*script, answers=["once", "reject", "reject"], sandbox=False) as driver:
        await driver.turn("go")
    _, one, folder = driver.cards
    assert "Deletes a migration that is committed" in shown(one)
    assert {"It deletes api/db/migrate/1_a.rb, a migration.", "It deletes api/Jenkinsfile, a CI file."} < {*folder.why}
    assert (repo / FIRST).exists()


async def test_a_generator_meets_the_gate_afterwards(drive, repo):
    generate = bash("""python -c "open('V1__a.sql', 'w').write('DROP TABLE a')" """)
    async with drive(generate, answers=["once", "undo"], sandbox=False) as driver:
        await driver.turn("go")
    assert driver.cards[-1].why == ("It writes V1__a.sql, a migration.",)
    assert not (repo / "V1__a.sql").exists()


async def test_the_patch_program_meets_the_gate_afterwards(drive, repo):
    async with drive(bash("patch -p1 < fix.patch"), answers=["once", "undo"], sandbox=False) as driver:
        await driver.turn("go")
    assert driver.cards[-1].why == (f"It writes {FIRST}, a migration.",)
    assert (repo / FIRST).read_text() == OLD


async def test_a_parser_that_spins_is_ended(workspace, monkeypatch):
    monkeypatch.setattr(gate, "PARSING_SECONDS", 1)
    radius, diff = await gate_details([(FIRST, OLD, f"SELECT {'array[' * 30}1{']' * 30}")], locations_of(workspace))
    assert "did not finish" in radius.text and "+SELECT" in diff.text


async def test_several_paths_and_a_repositorys_own_gate_make_one_card(drive, repo):
    (repo / ".sentinel.toml").write_text('[gates]\n"a Terraform file" = ["*.tf"]\n')
    command = f"echo a > main.tf; sort README.md > {FIRST}"
    async with drive(bash(command), answers=["reject"], sandbox=False) as driver:
        await driver.turn("go")
    [card] = driver.cards
    assert card.why == ("It writes main.tf, a Terraform file.", f"It writes {FIRST}, a migration.")
    assert NOT_KNOWN in shown(card) and "Tables: users" in shown(card) and "+a" in shown(card)


async def test_a_pushed_migration_and_a_huge_one(workspace, repo):
    git(repo, "update-ref", "refs/remotes/origin/main", "HEAD")
    radius, _ = await gate_details([(FIRST, OLD, DROP * 50_000), ("README.md", "a", "b")], locations_of(workspace))
    assert "already pushed" in radius.text and "Not parsed" in radius.text


async def test_a_long_command_does_not_hide_the_radius(workspace, repo):
    approvals, call = (
        ApprovalStore(workspace, monitor_for(workspace)),
        command_call(f"cat > {FIRST} <<EOF\n{OLD * 20}{DROP}EOF"),
    )
    card = await approval_card(call, approvals.monitor.judge(call), repo, approvals)
    assert card.why[1] == "Drops data: DROP TABLE users"


async def test_what_no_checkpoint_holds_comes_first(workspace, repo):
    approvals, call = ApprovalStore(workspace, monitor_for(workspace)), command_call("rm -r migrations")
    card = await approval_card(call, approvals.monitor.judge(call), repo, approvals, ["data (ignored folder)"])
    assert card.details[0].text == "data (ignored folder)"


@pytest.mark.parametrize(
    "command",
    [
        "printf '%s=%s 5%%\\n' a b c > out",
        "echo -ne 'a\\tb' > out; echo c  d >> out",
        "cat <<-EOF > out\n\ta \\$b *\n\tEOF",
        'cat <<EOF > out\n{a} [b] "c"\nEOF',
        "cp README.md out && cat out > out",
        "cp README.md x && mv x out && sed -E -i.bak 's/(P)r/\\1/' out",
    ],
)
def test_the_forecast_agrees_with_bash(workspace, repo, command):
    forecast = WritePreview(command, str(repo), locations_of(workspace), ())
    assert not (repo / "out").exists()
    subprocess.run(["bash", "-c", command], cwd=repo)
    assert (forecast.is_partial, forecast.texts[f"{repo}/out"]) == (False, (repo / "out").read_text())


@pytest.mark.parametrize(
    "command",
    ["sed -i 'w {}/made' README.md", "cp .env README.md", "echo $A > README.md", "sed -i ':a;s/.*/&&/;ba' README.md"],
)
def test_the_forecast_does_not_guess_run_or_read_secrets(workspace, repo, command):
    (repo / ".env").write_text("KEY=1\n")
    forecast = WritePreview(command.format(repo), str(repo), locations_of(workspace), ())
    assert not forecast.followed
    assert not (repo / "made").exists()


async def test_a_gate_beyond_the_scope_offers_no_wider_scope(workspace, repo):
    approvals, call = ApprovalStore(workspace, monitor_for(workspace)), command_call(f"echo x > {FIRST}")
    verdict = approvals.monitor.judge(call)
    beyond = replace(verdict.requirements[0], kind="scope", access="write")
    card = await approval_card(call, replace(verdict, requirements=(*verdict.requirements, beyond)), repo, approvals)
    assert card.kind == "gate"
    assert {choice.key for choice in card.choices}.isdisjoint("ftFT")


def test_a_diff_that_would_take_minutes_is_left_out():
    assert gate.text_diff("a\n", "b\n" * 100_000).startswith("@@")
    assert gate.text_diff("a\n" * 1_000, "b\n" * 100_000).startswith("(too long")
    assert gate.text_diff("", "a" * 2_000_001).startswith("(too long")


async def test_gated_files_past_20_are_only_named(workspace):
    details = await gate_details([(f".circleci/{n}.yml", None, "a: 1") for n in range(22)], locations_of(workspace))
    assert ("2 more gated files, not examined", ".circleci/20.yml\n.circleci/21.yml") in [
        (each.title, each.text) for each in details
    ]


@pytest.mark.parametrize("command", ["git stash --all", "GIT_X=1 git clean -fdx"])
async def test_a_sweep_of_ignored_files_names_what_is_lost_however_it_is_spelled(drive, repo, command):
    write_files(repo, {".gitignore": "data/\n", "data/only-copy.csv": "1\n"})
    async with drive(bash(command), answers=["reject"], sandbox=False) as driver:
        await driver.turn("go")
    assert any("No checkpoint holds" in why for why in driver.cards[0].why)
