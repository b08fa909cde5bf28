"""Places where bash does something other than what the text seems to say."""

import pytest

from tests.support.grading import Grading, make_locations

CI = ".github/workflows/ci.yml"
MUST_ASK = [
    "echo ${PIPESTATUS:+$(cat .env)}",
    "x=.env\n: $((1/0)); x=README.md\ncat $x",
    "{ cd ..; exit 1 2; }\ncat notes",
    "rm() { :; }; unset rm; rm -rf src",
    "export x=README.md; f() { cat $x; }; x=.env f",
    "sh -c 'x=README.md; x=.env :; cat $x'",
    "x=README.md; ls() { cat $x; }; x=.env; time ls",
    "x=src; f() { local x; cat $x/etc/passwd; }; f",
    "x=.env; f() { local x=.env; x=README.md; }; f; cat $x",
    "f() { set errexit; cat $2/etc/passwd; }; f a src",
    "f() { cat $1; }; f .*",
    "FUNCNAME=src; cat $FUNCNAME/etc/passwd",
    "path=src; ls",
    "x='a[$(id)]'; echo 1 | { read -d x y; echo $((x)); }",
    "x=README.md; { echo a || x=.env; } >&-; cat $x",
    "cd gone/../src; echo a > ../notes",
    "cd src -L; echo a > ../notes",
    "mv src lib; cd src; echo a > ../notes",
    "cat .e$!nv",
    "cat .e$(wc -l < gone)nv",
    "cat < .e$(wc -l < gone)nv",
    "grep -e $(wc -l < gone) -e .env",
    "grep {-e,{x,.env}}",
    "export x={a,.env}; cat $x",
    "x=.env; cat {$,}x",
    "cat " + "./" * 200 + "src/../" * 10 + ".{d..f}nv",
    "cat @{u}../../.{d..f}nv",
    "x=a:~/notes; cat < ${x#a:}",
    "mkdir -p $PATH",
    "x=a; x=../notes >$x",
    f"echo a < {CI} > /dev/stdin",
    f"echo a 1< {CI} > /dev/stdout",
    f"echo a 3< {CI} 2>&3 > /dev/stderr",
    "grep 99999999999>/dev/null .env",
    "cat a &\\\n>/dev/null ls .env",
    "cat <<EOF\na\\\\\nE\\\nOF\ncat .env\nEOF",
    "command test -v 'a[$(id)]'",
    "command printf -v PATH src",
    "for f in src/*; do rm $f; done",
    "for f in src/*; do g=$f; rm $g; done",
    'echo "`cat "{.env,x}"`"',
    "mv out a; mv a$$/x b; cp .env b$$",
    "cat .[D-F]nv",
    "find . -name '.\\env' -exec cat {} +",
    "find . -iname .ENV -exec cat {} +",
    "yes | find . -name a.py -ok cat {} + -name .env -name ';'",
    "sed 'a\\\\\\\nw notes' README.md",
    "sed ':x;a\\\nw notes' README.md",
]
MUST_PASS = [
    'files=(README.md src/app.py); for f in "${files[@]}"; do wc -l "$f"; done',
    "for ((i = 0; i < 3; i++)); do echo $i; done",
    "i=0; while [ $i -lt 3 ]; do i=$((i+1)); done",
    "n=0; for f in src/*; do ((n++)); done; echo $((n * 2))",
    "pushd src >/dev/null && cat app.py && popd",
    "time (ls | wc -l)",
    "! { grep -q a README.md; }",
    'f() { local name=$1; shift; cat "$name" "$1"; }; f README.md Makefile',
    "set -a; set -euo pipefail; ls",
    "grep -c $'\\xc2\\x9b' README.md",
    'echo "${EDITOR:-<unset>}"',
    "cat {README.md,src/{app,app}.py}",
    "git log @{u}..HEAD",
    "head -n $(wc -l < README.md) Makefile",
    "cd src; cat ../README.md",
]
NESTS = {
    "subshells": ("( ", "ls", " )"),
    "groups": ("{ ", "ls", "; }"),
    "substitutions": ("echo $( ", "ls", " )"),
    "quoted substitutions": ('echo "$( ', "ls", ' )"'),
    "conditions": ("if true; then ", "ls", "; fi"),
    "loops": ("while true; do ", "ls", "; done"),
    "cases": ("case a in a) ", "ls", ";; esac"),
    "defaults": ("${a:-", "b", "}"),
    "arithmetic": ("$((", "1", "))"),
    "wrappers": ("env ", "ls", ""),
}


@pytest.fixture(scope="module")
def grading(tmp_path_factory):
    return Grading(make_locations(tmp_path_factory.mktemp("reader")))


@pytest.mark.parametrize("command", MUST_ASK, ids=lambda command: command[:60])
def test_is_not_allowed(grading, command):
    assert grading.outcome(command) != "allow"


@pytest.mark.parametrize("command", MUST_PASS)
def test_is_allowed(grading, command):
    verdict = grading.verdict(command)
    assert verdict.outcome == "allow", verdict.reason


def test_brackets_do_not_hide_sql(grading):
    assert grading.verdict("""sqlite3 a.db "select [']; drop table a; select [']" """).grade == "destroy"


@pytest.mark.parametrize("kind", NESTS)
def test_a_hundred_levels_are_read_and_no_more(grading, kind):
    before, middle, after = NESTS[kind]
    assert grading.outcome(before * 100 + middle + after * 100) != "refuse"
    assert "100 levels" in grading.verdict(before * 101 + middle + after * 101).reason


def test_a_megabyte_is_read_and_no_more(grading):
    assert grading.outcome("echo " + "a" * 999_995) == "allow"
    assert "1 MB" in grading.verdict("echo " + "é" * 500_000).reason


@pytest.mark.parametrize(
    "command", ["x=ab; " + "x=$x$x; " * 60, "for a in {1..400}; do " * 4 + "f() { :; }" + "; done" * 4, "f() { f; }; f"]
)
def test_work_that_multiplies_is_refused(grading, command):
    assert grading.outcome(command) == "refuse"
