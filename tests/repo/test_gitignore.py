import itertools
import random
import subprocess

from sentinel_tui.repo.gitignore import Rules
from tests.support.repo import write_files

NAMES = ["a", "b.o", "*", "c "]
LEVELS = ["a", "b.o", "*", "**", "*.o", "?", "[ab]*", "[!a]", "[^b]*", "\\*", "c\\ ", "a "]


def ignored(rules, path):
    names = path.split("/")
    return any(rules.verdict("/".join(names[:depth]) + "/") for depth in range(1, len(names))) or rules.verdict(path)


def test_random_patterns_agree_with_git(repo):
    chance = random.Random(0)
    paths = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
    expected = set()
    for case in range(300):
        text = "".join(
            chance.choice(["", "", "!", "/", "!/"])
            + "/".join(chance.choices(LEVELS, k=chance.randint(1, 3)))
            + chance.choice(["\n", "\n", "/\n"])
            for _ in range(chance.randint(1, 4))
        )
        write_files(repo, {f"{case}/.gitignore": text})
        rules = Rules(text)
        expected |= {f"{case}/{path}" for path in paths if ignored(rules, path)}
    asked = "".join(f"{case}/{path}\0" for case in range(300) for path in paths)
    command = ["git", "check-ignore", "--no-index", "--stdin", "-z"]
    answer = subprocess.run(command, cwd=repo, input=asked, text=True, capture_output=True, check=True).stdout
    assert set(answer.split("\0")[:-1]) == expected


def test_a_pattern_made_to_backtrack_is_answered():
    assert Rules("*a" * 40 + "b\n" + "**/" * 40 + "b").verdict("/".join(["a" * 200] * 40)) is None


def test_sets_and_posix_classes_agree_with_git(repo):
    classes = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit nonsense".split()
    sets = [f"[{form.format(name)}]" for name in classes for form in ("[:{}:]", "![:{}:]", "_[:{}:]x-z")]
    sets += ["[]a]", "[!]a]", r"[\]]", r"[a\-z]", "[a-]", "[z-a]", "[a", "[:digit:]", "[[]", "[a^]", "[&&~~]"]
    names = [f"f{chr(code)}" for code in range(1, 128) if chr(code) != "/"]
    write_files(repo, {f"{case}/.gitignore": f"f{each}\n" for case, each in enumerate(sets)})
    asked = "".join(f"{case}/{name}\0" for case in range(len(sets)) for name in names).encode()
    command = ["git", "check-ignore", "--no-index", "--stdin", "-z"]
    answer = subprocess.run(command, cwd=repo, input=asked, capture_output=True, check=True).stdout.decode()
    rules = [Rules(f"f{each}") for each in sets]
    found = {f"{case}/{name}" for case, each in enumerate(rules) for name in names if each.verdict(name)}
    assert found == set(answer.split("\0")[:-1])
