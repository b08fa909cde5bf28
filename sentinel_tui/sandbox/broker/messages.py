"""What passes between the shim and the broker."""

from typing import Literal

from msgspec import Struct

ENCODING = "latin-1"
"""Bytes travel as text in this encoding, which keeps each of them."""
Kind = Literal["gpg", "gpgsm", "ssh-keygen", "ssh", "credential"]


class Refused(Exception):
    """The broker will not do that. git shows the message."""


class Request(Struct, frozen=True):
    """One run of the shim. All of it comes from the sandbox, so none of it is trusted."""

    kind: Kind
    arguments: tuple[str, ...]
    data: str
    """What is to be signed or verified, or git's description of a credential."""
    signature: str


class Reply(Struct, frozen=True):
    """The shim's exit code, and what it prints."""

    code: int
    output: str = ""
    errors: str = ""
