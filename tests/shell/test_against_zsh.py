"""Runs harmless commands in bash, zsh and dash. Where they differ, the text must be opaque."""

import shlex
import shutil
import subprocess

import pytest

from tests.support.grading import Grading, make_locations

DIFFERENT_IN_ZSH = [
    *(f"p {operator} new" for operator in (">!", ">>!", "2>!", "&>!", ">&!", "&>>!")),
    "p >!new",
    "p =p",
    "p =(echo a)",
    "p *(.)",
    "x='$(p a)'; p ${(e)x}",
    "x='a b'; p \"$=x\"",
    "x='*.txt'; p $~x",
    "x=sub/a.txt; p $x:h",
    "x=abc; p $#x",
    "x='a b'; p $x",
    "x='*.txt'; p $x",
    "echo a > one > two",
    "echo 'p piped' | sh <<< 'p given'",
    "echo a &> one > two",
    "p <->",
    "repeat 2 p",
    "noglob p *",
    "print -v x a; p $x",
    "hash -d here=sub; p ~here",
    "{p a}",
]
DIFFERENT_IN_DASH = ["p {a,b}", "p a &>new b", "p a >& new", "x=a; x+=b; p $x", "p $'a'", "p [^a].txt"]
SAME = ["p a > new 2>&1", "x=a; p $x:/b ${x}:h", "p '=p' a=b", "p 2>&1 >/dev/null | cat", "p > ./!", "p *.txt"]


def effects(shell, command, folder):
    """The calls of `p`, which only records its arguments, and the files that are left."""
    work, tools, log = folder / shell / "work", folder / shell / "bin", folder / shell / "log"
    for each in (work / "sub", tools):
        each.mkdir(parents=True)
    for each in (work / "a.txt", work / "b.txt", work / "12", log):
        each.touch()
    (tools / "p").write_text(f'#!/bin/sh\nprintf "[%s]" p "$@" >> {shlex.quote(str(log))}\n')
    (tools / "p").chmod(0o755)
    environment = {"PATH": f"{tools}:/usr/bin:/bin", "HOME": str(work), "TMPPREFIX": str(tools / "zsh")}
    arguments = [shutil.which(shell), "-c", command]
    subprocess.run(arguments, cwd=work, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    return log.read_text(), {path.name: path.read_text() for path in work.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    if not (shutil.which("zsh") and shutil.which("dash")):
        pytest.skip("needs zsh and dash")
    return make_locations(tmp_path_factory.mktemp("zsh"))


@pytest.mark.parametrize("command", DIFFERENT_IN_ZSH)
def test_what_zsh_reads_differently_is_opaque(locations, tmp_path, command):
    assert effects("zsh", command, tmp_path) != effects("bash", command, tmp_path)
    assert Grading(locations).verdict(command).grade == "opaque"


@pytest.mark.parametrize("command", DIFFERENT_IN_DASH)
def test_what_dash_reads_differently_is_opaque_for_sh(locations, tmp_path, command):
    assert effects("dash", command, tmp_path) != effects("bash", command, tmp_path)
    assert Grading(locations).verdict(f"sh -c {shlex.quote(command)}").grade == "opaque"


@pytest.mark.parametrize("command", SAME)
def test_what_both_read_alike_is_not(locations, tmp_path, command):
    assert effects("zsh", command, tmp_path) == effects("bash", command, tmp_path)
    assert Grading(locations).verdict(command).grade == "run"


@pytest.mark.parametrize("operator", [">!", ">>! ", "2>! ", "&>! ", ">&! "])
def test_a_protected_file_behind_a_clobbering_redirection_is_asked_about_every_time(locations, operator):
    command = f"echo x {operator}.git/hooks/post-commit"
    assert Grading(locations).always(command).outcome(command) == "ask"
