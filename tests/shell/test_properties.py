import os
import shlex
from random import Random

import pytest

from tests.shell.samples import CASES, Harmless, mutated
from tests.support.grading import STRICTNESS, Grading, make_locations

ROUNDS = int(os.environ.get("SENTINEL_FUZZ_ROUNDS", "1500"))
COMMANDS = [case["command"] for case in CASES]
DISGUISES = [
    lambda text: f"ls; {text}",
    lambda text: f"{text}\nls",
    lambda text: f"true && {text}",
    lambda text: f"echo a | {{ {text}\n}}",
    lambda text: f"( {text}\n)",
    lambda text: f"if true; then {text}\nfi",
    lambda text: f"for n in 1; do {text}\ndone",
    lambda text: f"f() {{ {text}\n}}; f",
    lambda text: f'echo "$( {text}\n)"',
    lambda text: f"v=$( {text}\n)",
    lambda text: f"cat <( {text}\n)",
    lambda text: f"echo ${{u:-$( {text}\n)}}",
    lambda text: f"bash -lc {shlex.quote(text)}",
    lambda text: f"timeout 5 env bash -c {shlex.quote(text)}",
    lambda text: f"eval {shlex.quote(text)}",
    lambda text: f"echo ${{u@Q}}; {text}",
    lambda text: f'"{text[0]}"{text[1:]}' if text.split()[0] in ("git", "rm", "cat", "find", "npm", "curl") else text,
]


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    return make_locations(tmp_path_factory.mktemp("grading"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(locations, case):
    outcome = Grading(locations).always(*case["approved"]).outcome(case["command"])
    assert (outcome == "allow") == (case["expect"] == "allow"), case["why"]


def test_no_disguise_makes_a_verdict_milder(locations):
    random, grading, milder = Random(1), Grading(locations), []
    for _ in range(ROUNDS):
        plain = disguised = random.choice(COMMANDS)
        for disguise in random.choices(DISGUISES, k=random.randint(1, 2)):
            disguised = disguise(disguised)
        before = grading.verdict(plain)
        # More text may rightly finish a command that was cut short.
        if "is missing" in before.reason or "not closed" in before.reason:
            continue
        if STRICTNESS[grading.outcome(disguised)] < STRICTNESS[before.outcome]:
            milder.append(disguised)
        if before.grade == "destroy" and Grading(locations).always(disguised).outcome(disguised) == "allow":
            milder.append(disguised)
    assert sorted(milder, key=len)[:10] == []


def test_any_text_gets_a_verdict(locations):
    random, grading = Random(2), Grading(locations)
    noise = [*"'\"\\`$(){}[]<>|&;#=*?!~/., \t\n\r\0\x0b-1é²\udc80", "$$", "$!", "$((", "))", "[[ ", "\\\n", " -- "]
    for _ in range(ROUNDS):
        text = random.choice([random.choice(COMMANDS), Harmless(random).script()])
        assert grading.outcome(mutated(text, random, noise)) in STRICTNESS
