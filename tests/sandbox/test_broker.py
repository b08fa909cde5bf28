"""git signs, uses ssh and logs in from the sandbox, with real programs, and no key comes inside."""

import base64
import getpass
import os
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sentinel_tui.sandbox.broker.credentials import checked_login
from sentinel_tui.sandbox.broker.messages import Refused
from sentinel_tui.sandbox.broker.ssh import checked_call
from sentinel_tui.sandbox.network import addresses
from sentinel_tui.sandbox.network.connection import ConnectionAnswer
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from tests.sandbox.test_sandbox import home, need, sandbox  # noqa: F401
from tests.support.repo import git

# ruff: noqa: F811


def as_git(*words, **more):
    programs = (Program(f"git {words[0]}", ("git", *words)),)
    return SandboxProfile(writes_git=True, is_sealed=True, programs=programs, **more)


def hook(repo, name, text):
    path = repo / ".git/hooks" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def new_key(path):
    path.parent.mkdir(exist_ok=True)
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def answer_connections(box, *, is_allowed=True):
    asked = []

    async def answer(connection):
        asked.append((connection.program.shape, connection.host, connection.port))
        return ConnectionAnswer(is_allowed, "The person said no.")

    box.sandbox._opened.broker.on_connection = answer
    return asked


@pytest.fixture(params=["gpg", "ssh"])
def signer(request, repo, home):
    """Variables for a person who signs every commit, and has no agent running."""
    git(repo, "config", "commit.gpgSign", "true")
    if request.param == "ssh":
        (home / ".ssh/signers").parent.mkdir(exist_ok=True)
        (home / ".ssh/signers").write_text(f"me@example.com {new_key(home / '.ssh/signing')}")
        git(repo, "config", "gpg.format", "ssh")
        git(repo, "config", "user.signingKey", "~/.ssh/signing.pub")
        git(repo, "config", "gpg.ssh.allowedSignersFile", f"{home}/.ssh/signers")
        yield {}
        return
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory() as links:
        (home / ".gnupg").mkdir(mode=0o700)
        os.symlink(home / ".gnupg", f"{links}/g")
        variables = {"GNUPGHOME": f"{links}/g"}
        generate = ["--batch", "--passphrase", "", "--quick-generate-key", "me@example.com", "ed25519"]
        stop = ["gpgconf", "--kill", "gpg-agent"]
        for argv in ([need("gpg"), *generate], stop):
            subprocess.run(argv, env=os.environ | variables, check=True, capture_output=True)
        git(repo, "config", "user.signingKey", "me@example.com")
        yield variables
        subprocess.run(stop, env=os.environ | variables, check=True)


async def test_git_signs_and_verifies_but_its_hooks_and_exec_cannot(sandbox, repo, signer):
    async with sandbox(**signer) as box:
        await box.works("for n in 1 2; do git commit --allow-empty -m $n || exit; done", as_git("commit"))
        await box.works("git tag -s v1 -m One && git tag -v v1", as_git("tag"))
        await box.works("git rebase --force-rebase HEAD~2", as_git("rebase"))
        assert await box.works("git log -2 --format=%G?", as_git("log")) == "G\nG\n"
        assert "Good" in await box.works("git log -1 --show-signature", as_git("log"))
        await box.fails("git rebase --exec 'git commit-tree -S -m x HEAD^{tree}' HEAD~1", profile=as_git("rebase"))
        git(repo, "rebase", "--abort")
        # Only the tracer sees a hook that replaces itself with git.
        hook(repo, "pre-commit", "exec " * box.sandbox.is_tracing + "git commit-tree -S -m x HEAD^{tree} || exit")
        await box.fails("git commit --allow-empty -m 3", profile=as_git("commit"))
    assert git(repo, "log", "-1", "--format=%s") == "2\n"


@pytest.fixture
def names(monkeypatch):
    """The address of each name, so that no test looks one up."""
    known = {"git.example.invalid": "192.0.2.1"}

    async def resolve(host, port):
        return [known[host]]

    monkeypatch.setattr(addresses, "resolve", resolve)
    return known


@pytest.fixture
def ssh_remote(repo, home, tmp_path, names):
    """A real sshd, started for each connection, behind an alias in the person's ssh settings."""
    git(tmp_path, "init", "--bare", "-b", "main", "remote.git")
    new_key(home / ".ssh/host")
    new_key(home / ".ssh/login")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    options = f"-oAuthorizedKeysFile={home}/.ssh/login.pub -oStrictModes=no -oUsePAM=yes -oAcceptEnv=GIT_PROTOCOL"
    (home / ".ssh/config").write_text(
        f"Host forge\nHostName git.example.invalid\nPort 2222\nUser {getpass.getuser()}\n"
        f"IdentityFile {home}/.ssh/login\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel error\n"
        f"ProxyCommand {need('/usr/sbin/sshd')} -i -f /dev/null -h {home}/.ssh/host {options}\n"
    )
    git(repo, "config", "core.sshCommand", f"ssh -F {home}/.ssh/config")
    git(repo, "remote", "add", "origin", f"forge:{tmp_path}/remote.git")
    return tmp_path / "remote.git"


async def test_git_over_ssh_asks_about_the_real_host(sandbox, repo, home, ssh_remote, names):
    async with sandbox() as box:
        asked = answer_connections(box)
        hook(repo, "pre-push", f"! git ls-remote origin && ! cat {home}/.ssh/login")
        await box.works("git push -u origin main", as_git("push"))
        assert git(ssh_remote, "rev-parse", "main") == git(repo, "rev-parse", "@{u}")
        await box.works("git pull", as_git("pull"))
        assert asked == [("git push", "git.example.invalid", 2222), ("git pull", "git.example.invalid", 2222)]
        assert "git push" in (await box("git fetch --upload-pack=git-receive-pack", as_git("fetch"))).output
        assert "own services" in (await box("git fetch --upload-pack=id", as_git("fetch"))).output
        assert len(asked) == 2
        names["git.example.invalid"] = "127.0.0.1"
        assert "on this machine" in (await box("git fetch", as_git("fetch"))).output
        answer_connections(box, is_allowed=False)
        assert "The person said no." in (await box("git fetch", as_git("fetch"))).output


async def test_lfs_reaches_ssh_from_its_own_hook(sandbox, repo, home, tmp_path, names):
    need("git-lfs")
    stand_in = home / "ssh"
    stand_in.write_text(
        f'#!/bin/sh\n[ "$1" = -G ] && exit\nfor last; do :; done\necho "$last" >> {home}/services\n'
        'case $last in git-lfs-*) exit 1 ;; esac\nexec sh -c "$last"\n'
    )
    stand_in.chmod(0o755)
    git(tmp_path, "init", "--bare", "remote.git")
    git(repo, "remote", "add", "origin", f"ssh://git@git.example.invalid{tmp_path}/remote.git")
    git(repo, "lfs", "install", "--local")
    async with sandbox(GIT_SSH_COMMAND=str(stand_in)) as box:
        answer_connections(box)
        ran = await box("git push origin main", as_git("push"))
    assert f"git-lfs-authenticate {tmp_path}/remote.git upload" in (home / "services").read_text(), ran.output


@pytest.fixture
def http_remote(repo):
    """An empty repository that wants a login. Gives the logins that it was sent."""
    logins = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            login = self.headers.get("Authorization")
            if login:
                logins.append(base64.b64decode(login.split()[1]).decode())
            self.send_response(200 if login else 401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        git(repo, "remote", "add", "origin", f"http://127.0.0.1:{server.server_port}/r")
        yield server.server_port, logins
        server.shutdown()


async def test_a_login_comes_from_the_persons_helper_and_only_for_gits_transport(sandbox, repo, home, http_remote):
    port, logins = http_remote
    (home / ".git-credentials").write_text(f"http://me:s3cret@127.0.0.1:{port}\n")
    git(repo, "config", "credential.helper", "store")
    git(repo, "commit", "--allow-empty", "-m", "Second")
    description = f"printf 'protocol=http\\nhost=127.0.0.1:{port}\\n'"
    async with sandbox(GIT_TERMINAL_PROMPT="0", no_proxy="127.0.0.1") as box:
        answer_connections(box, is_allowed=False)
        await box.fails("git ls-remote origin", profile=as_git("ls-remote", host_ports={port}))
        assert logins == []
        asked = answer_connections(box)
        await box.works("git ls-remote origin", as_git("ls-remote", host_ports={port}))
        assert set(logins) == {"me:s3cret"}
        assert asked == [("git ls-remote", "localhost", port)]
        assert "s3cret" not in (await box(f"{description} | git credential fill", as_git("credential"))).output
        exec_helper = f"{description} | git rebase --exec '/dev/git-broker/credential get' HEAD~1"
        assert "s3cret" not in (await box(exec_helper, as_git("rebase"))).output


@pytest.mark.parametrize(
    "arguments",
    [
        ["-oProxyCommand=id", "host", "git-upload-pack 'r'"],
        ["-o", "ProxyCommand=id", "host", "git-upload-pack 'r'"],
        ["-F", "config", "host", "git-upload-pack 'r'"],
        ["-A", "git-upload-pack 'r'"],
        ["$(id)", "git-upload-pack 'r'"],
        ["host", "git-upload-pack 'r'; id"],
        ["host", "git-upload-pack --help"],
        ["host", "git-lfs-authenticate 'r;id' download"],
        ["host"],
    ],
)
def test_ssh_takes_only_what_git_asks(arguments):
    with pytest.raises(Refused):
        checked_call(arguments)


def test_a_login_is_for_the_host_that_was_approved():
    login = checked_login("protocol=https\nhost=a.example\nurl=https://b.example\n")
    assert (login.host, login.port, login.description) == ("a.example", 443, "protocol=https\nhost=a.example\n")
    with pytest.raises(Refused):
        checked_login("protocol=https\nhost=a.example\nusername=x\rhost=b.example\n")
