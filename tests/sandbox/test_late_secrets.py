"""A running job cannot read a secret that appears after it started."""

import pytest

from sentinel_tui.sandbox.profile import SandboxProfile
from tests.sandbox.test_sandbox import sandbox  # noqa: F401
from tests.support.repo import write_files
from tests.support.waiting import wait_until

# ruff: noqa: F811

JOB = "while until [ -e ask ]; do sleep .01; done; do sh ask >said 2>&1; rm ask; done >/dev/null 2>&1 &"


@pytest.fixture
def in_job(repo):
    """Has the background job run a command, and returns what that printed."""

    def run(command):
        (repo / "draft").write_text(command)
        (repo / "draft").rename(repo / "ask")
        wait_until(lambda: not (repo / "ask").exists())
        return (repo / "said").read_text()

    return run


async def start_job(box, **profile):
    if not box.sandbox.is_tracing:
        pytest.skip("Writes are not traced here")
    await box.works(JOB, SandboxProfile(**profile))


def save_as_an_editor_does(path):
    path.with_name("swap").write_text("KEY=hunter2")
    path.with_name("swap").rename(path)


@pytest.mark.parametrize("is_sealed", [True, False])
async def test_a_new_or_replaced_secret_is_hidden(sandbox, repo, in_job, is_sealed):
    write_files(repo, {"old/.env": "KEY=old"})
    async with sandbox() as box:
        await start_job(box, is_sealed=is_sealed)
        write_files(repo, {".env": "KEY=hunter2", "new/deep/id_rsa": "hunter2", "plain.txt": "plain"})
        save_as_an_editor_does(repo / "old/.env")
        for name in (".env", "new/deep/id_rsa", "old/.env"):
            wait_until(lambda name=name: "denied" in in_job(f"cat {name}"))
        assert "hunter2" not in in_job("mv .env a; ln .env b; mv new c; cat a b c/deep/id_rsa")
        assert in_job("cat plain.txt") == "plain"
    assert (repo / ".env").read_text() == "KEY=hunter2"


async def test_what_another_command_writes_is_hidden_before_it_has_content(sandbox, repo, in_job):
    async with sandbox() as box:
        await start_job(box)
        ask = "echo 'cat .env' >draft; mv draft ask; while [ -e ask ]; do sleep .01; done"
        assert await box.works(f"{{ echo KEY=hunter2; {ask}; }} >.env; cat .env") == "KEY=hunter2\n"
        assert "denied" in (repo / "said").read_text()


async def test_a_job_keeps_its_own_and_its_granted_secrets(sandbox, repo, in_job):
    write_files(repo, {"granted/.env": "KEY=old"})
    async with sandbox() as box:
        await start_job(box, revealed={f"{repo}/granted/.env"})
        in_job("echo KEY=example > .env; mkdir a; echo own > a/id_rsa; mv a b; ln -s README.md .env.local")
        await box.works("{ sleep .1; echo BEGIN CERTIFICATE; } > ca.pem")
        save_as_an_editor_does(repo / "granted/.env")
        write_files(repo, {"last/.env": "KEY=hunter2"})
        wait_until(lambda: "denied" in in_job("cat last/.env"))
        assert in_job("cat .env granted/.env") == "KEY=example\nKEY=hunter2"
        assert "denied" not in in_job("cat b/id_rsa .env.local ca.pem")
        (repo / ".env").write_text("KEY=hunter2")
        wait_until(lambda: "denied" in in_job("cat .env"))
        assert "hunter2" not in in_job("mv .env a; cat a")
