"""Signs commits and tags, and verifies signatures, with gpg, gpgsm or ssh-keygen on the host."""

import shlex
from pathlib import Path

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.broker.host import Host
from sentinel_tui.sandbox.broker.messages import ENCODING, Refused, Reply, Request

PROGRAM_SETTINGS = {
    "gpg": ("gpg.program", "gpg.openpgp.program"),
    "gpgsm": ("gpg.x509.program",),
    "ssh-keygen": ("gpg.ssh.program",),
}
"""The settings by which the person names another program in place of each."""
_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_COMMIT_OR_TAG = lazy(
    rf"tree {_ID}\n(?:parent {_ID}\n)*author .*\ncommitter .*\n|object {_ID}\ntype \w+\ntag .+\ntagger .*\n"
)
_NAME = lazy(r"[^-\0\n][^\0\n]*")
_VERIFY_TIME = lazy(r"-Overify-time=\d+")
_UNKNOWN = "git's signing program only signs and verifies."


async def sign_or_verify(request: Request, host: Host, folder: Path) -> Reply:
    """`folder` is empty, and out of the sandbox's reach."""
    program = host.program(host.setting(*PROGRAM_SETTINGS[request.kind]) or request.kind)
    signature = folder / "signature"
    signature.write_bytes(request.signature.encode(ENCODING))
    match request.kind, request.arguments:
        case "ssh-keygen", ("-Y", "sign", "-n", "git", "-f", key, *_):
            return await _sign_with_ssh_key(program, key, _commit_or_tag(request.data), host, folder)
        case "ssh-keygen", ("-Y", action, *options):
            arguments = _ssh_verifying(action, options, host)
            return await host.run([program, "-Y", action, *arguments, "-s", str(signature)], request.data)
        case "gpg" | "gpgsm", ("--status-fd=2", "-bsau", key) if _NAME.fullmatch(key):
            return await host.run([program, "--status-fd=2", "-bsau", key], _commit_or_tag(request.data))
        case "gpg", (*_, "--verify", _, "-"):
            # Fetching a key that the signature names would reach a host of the sandbox's choosing.
            options = ["--no-auto-key-retrieve", "--no-auto-key-import", "--keyid-format=long", "--status-fd=1"]
            return await host.run([program, *options, "--verify", str(signature), "-"], request.data)
        case "gpgsm", (*_, "--verify", _, "-"):
            return await host.run([program, "--status-fd=1", "--verify", str(signature), "-"], request.data)
    raise Refused(_UNKNOWN)


def _commit_or_tag(data: str) -> str:
    if not _COMMIT_OR_TAG.match(data):
        raise Refused("Only commits and tags are signed.")
    return data


async def _sign_with_ssh_key(program: str, asked_key: str, data: str, host: Host, folder: Path) -> Reply:
    """The key is always the one in the person's settings."""
    key = host.setting("user.signingkey") or await _default_key(host)
    if key.startswith(("key::", "ssh-")):
        key_file = folder / "key.pub"
        key_file.write_text(key.removeprefix("key::"))
    else:
        key_file = Path(host.path(key))
        if host.path(asked_key) != str(key_file):
            raise Refused("Only the ssh key in user.signingKey signs.")
    content = folder / "content"
    content.write_bytes(data.encode(ENCODING))
    reply = await host.run([program, "-Y", "sign", "-n", "git", "-f", str(key_file), str(content)])
    if reply.code:
        return reply
    return Reply(0, (folder / "content.sig").read_bytes().decode(ENCODING))


async def _default_key(host: Host) -> str:
    words = shlex.split(host.setting("gpg.ssh.defaultkeycommand"))
    if not words:
        raise Refused("Set user.signingKey or gpg.ssh.defaultKeyCommand to sign with an ssh key.")
    listed = await host.run([host.program(words[0]), *words[1:]])
    if listed.code or not listed.output.startswith(("key::", "ssh-")):
        raise Refused("gpg.ssh.defaultKeyCommand gave no key.")
    return listed.output.partition("\n")[0]


def _ssh_verifying(action: str, options: list[str], host: Host) -> list[str]:
    """ssh-keygen's options for a step of verifying. The files are those in the person's settings."""
    time = [option for option in options if _VERIFY_TIME.fullmatch(option)]
    signers = ["-f", host.path(host.setting("gpg.ssh.allowedsignersfile"))]
    match action, options:
        case "check-novalidate", _:
            return ["-n", "git", *time]
        case "find-principals", _:
            return [*signers, *time]
        case "verify", ["-n", "git", "-f", _, "-I", principal, *_] if _NAME.fullmatch(principal):
            arguments = ["-n", "git", *signers, "-I", principal, *time]
            revoked = Path(host.path(host.setting("gpg.ssh.revocationfile")))
            if revoked.is_file():
                arguments += ["-r", str(revoked)]
            return arguments
    raise Refused(_UNKNOWN)
