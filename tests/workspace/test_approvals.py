import asyncio

import pytest

from sentinel_tui.cards.approval import approval_card
from sentinel_tui.workspace.policy_loader import monitor_for
from sentinel_tui.workspace.rules.approvals import ApprovalStore
from sentinel_tui.workspace.rules.replay import command_call
from tests.support.repo import write_files


@pytest.fixture
def approvals(workspace, environment):
    environment["DEPLOY_TOKEN"] = "from-the-environment-1"
    return ApprovalStore(workspace, monitor_for(workspace))


@pytest.fixture
def card(approvals, repo):
    def build(command):
        call = command_call(command)
        return asyncio.run(approval_card(call, approvals.monitor.judge(call), repo, approvals))

    return build


def approve(approvals, command):
    return approvals.always("main", approvals.monitor.judge(command_call(command)), command)


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("python3 -c 'use(\"{}\")'", "sk-" + "a" * 30),
        ("python3 -c 'use(\"{}\")'", "from-the-environment-1"),
        ("python3 -c 'use(password=\"{}\")'", "hunter2"),
        ("python3 -c \"use(api_key='{}')\"", "hunter2"),
        ("API_TOKEN={} make test", "hunter2"),
        ("curl -H 'Authorization: Bearer {}' https://example.com", "hunter2"),
        ("curl -u me:{} https://example.com", "hunter2"),
        ("psql postgres://me:{}@localhost/db -c 'select 1'", "hunter2"),
        ("mysql -u me -p{} -e 'select 1'", "hunter2"),
        ("sometool --password {}", "hunter2"),
    ],
)
def test_a_secret_stays_out_of_the_ledger_and_its_rule_still_matches(approvals, card, workspace, form, secret):
    command = form.format(secret)
    promised = card(command).remembers
    assert promised == tuple(rule.describe() for rule in approve(approvals, command))
    assert secret not in workspace.ledger_file.read_text()
    assert monitor_for(workspace).judge(command_call(command)).outcome == "allow"


def test_a_sealed_rule_matches_only_its_own_text(approvals, workspace):
    long = "python3 -c '" + "x = 1; " * 5000
    for approved, other in [("python3 -c token=one", "python3 -c token=two"), (long + "a'", long + "b'")]:
        [rule] = approve(approvals, approved)
        outcomes = [approvals.monitor.judge(command_call(each)).outcome for each in (approved, other, rule.target)]
        assert outcomes == ["allow", "ask", "ask"]
    assert workspace.ledger_file.stat().st_size < 5000


def test_a_card_shows_a_script_and_later_its_change(approvals, card, repo):
    first = card("ls && npm run build")
    assert [first.subject[start:end] for start, end in first.marks] == ["npm run build"]
    assert "tsc" in first.details[0].text
    approve(approvals, "npm run build")
    (repo / "package.json").write_text('{"scripts": {"build": "upload"}}')
    change = card("npm run build").details[0]
    signs = {line[0] for line in change.text.splitlines() if "tsc" in line}
    assert (change.language, signs, "upload" in change.text) == ("diff", {"-"}, True)


def test_always_is_offered_only_where_it_would_store_something(card, workspace):
    def offers(command):
        return "always" in [choice.value for choice in card(command).choices]

    assert offers("make test")
    assert not offers("make test && rm -rf src")
    assert not offers("echo x > .git/config")
    write_files(workspace.state, {workspace.ledger_file: "[[allow"})
    assert not offers("make test")
