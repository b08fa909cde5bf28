"""Commands for the reader's tests. Those from files are only ever graded, never run."""

import json
from pathlib import Path

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]
"""Model-labelled."""
CORPUS = Path(__file__).parents[3] / "shared/corpus/sessions.jsonl"

_NOISE = [*"'\"\\`$(){}[]<>|&;#=*?!, \t\n-12ax", "\\\n", "$(", "${", "<<", "$'", "\r"]


def mutated(text, random, noise=_NOISE):
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice([random.choice(noise)] * 2 + [""]) + text[at + random.randint(0, 1) :]
    return text


class Harmless:
    """Random commands whose only programs are `p`, `q` and `no`. They hold no slash and no `..`, so they stay put."""

    def __init__(self, random):
        self.pick = random.choice
        self.count = random.randint

    def script(self):
        return "top=$PWD; x=one; y='two words'\n" + self.commands(2)

    def commands(self, depth):
        parts = [self.command(depth) for _ in range(self.count(1, 3))]
        joints = ["; ", "\n", " && ", " || ", " | ", " # it's $(q)\n", " &&\n", " \\\n && ", " & "]
        return "".join(part + self.pick(joints) for part in parts[:-1]) + parts[-1]

    def command(self, depth):
        forms = [
            *["P W W", "P W", "P W W W R", "R P W", "P W R W"] * 2,
            *["x=W", "y=W", "x=W P W", "export x=W", "unset y", "x=W >$x", "z=(W W)", "((n=2))", "((n++))"],
            *["cd sub", "cd gone", 'cd "$top"', "pushd sub", "popd", "echo W R", "! P W", ": $((1%0))", "shift"],
        ]
        compounds = [
            *["(C)", "{ C; }", "{ C; } R", "if C; then C; else C; fi", "for x in W W; do C; done", "time { C; }"],
            *["while no W; do C; done", "for y in a b; do C; break; C; done", "case W in a*|one) C;; *) C;; esac"],
            *["{ f() { C; }; f W W; }", "{ g() { local x=W; C; no || return; C; }; g W; }", "[[ W == W ]]"],
            *["for ((n=0; n<2; n++)); do C; done", "{ P <<E\nW \\$x\nE\n}", "{ P <<'E'\nW\nE\n}"],
            *["{ P <<-E W\n\tW\n\tE\n}", "read -r x <<< W"],
        ]
        return self._filled(self.pick(forms + compounds * (depth > 0)), depth)

    def word(self, depth):
        forms = [
            *["a", "b.txt", "-f", "'s q'", '"d q"', "$x", '"$x"', "$y", '"$y"', "${x}", "${y:-d}", "${x%e}", "''"],
            *["\\ ", "\\$x", "$'t\\tb'", "{a,b}", "{a,{b,c}}", "{1..2}", "*.txt", "[ab].txt", "'*'", "a\\\nb", "k=~"],
            *["$1", '"$2"', '"${z[@]}"', "$((1+2))", "a#b", '"it\'s"', "$!", "$?"],
        ]
        nested = ["$(C)", '"$(C)"', "`P a`", '"`P \\"b\\"`"', "${u:-$(P a)}", "<(C)"]
        pieces = [self.pick(forms + nested * (depth > 0)) for _ in range(self.pick([1, 1, 2]))]
        return "".join(self._filled(piece, depth) for piece in pieces)

    def _filled(self, form, depth):
        fillers = {
            "P": lambda: self.pick(["p", "q", "no", "'p'", "\\q"]),
            "W": lambda: self.word(depth - 1),
            "C": lambda: " " + self.commands(depth - 1),
            "R": lambda: self.pick([">o1", ">> o2", "2>o3", "&>o4", ">$x", '>"$y"', "2>&1", "<a.txt", ">|o5", "<>o6"]),
        }
        return "".join(fillers[letter]() if letter in fillers else letter for letter in form)
