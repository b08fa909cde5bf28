"""A destroy inside opaque text is asked about every time. These commands are only graded, never run."""

import pytest

from sentinel_tui.policy.context import Context
from tests.support.grading import Grading, make_locations, write_files

DESTROY = [
    "find . -name build -exec sh -c 'rm -rf {}' \\;",
    "busybox find src -name '*.py' -delete",
    "ls | xargs -I{} sh -c 'cd {} && git clean -fdx'",
    'eval "rm -rf $target"',
    'sh -c "cd $(cat where) && git reset --hard"',
    'ssh host "rm -rf /srv/$name"',
    "ssh host <<EOF\ncd /srv\nrm -rf app\nEOF",
    'docker exec db psql -c "DROP TABLE $table"',
    "python -c 'import shutil; shutil.rmtree(\"src\")'",
    "python - <<'EOF'\nimport os\nos.system('rm -rf src')\nEOF",
    "node -e \"require('fs').rmSync('src', {recursive: true})\"",
    "echo 'terraform destroy' | sh",
    "echo 'rm -rf src' > go.sh && sh go.sh",
    "python -c \"from os import system as go; go('rm -rf src')\"",
    "git -c alias.z='!git clean -fdx' z",
    "$SUDO rm -rf src",
    "watch 'git push --force'",
    "select x in a; do rm -rf src; done",
]
HARMLESS = [
    "python -c 'print(\"rm -rf src\")'",
    "python - <<'EOF'\nopen('a.py', 'w').write('''import shutil\nshutil.rmtree(\"x\")''')\nEOF",
    "node -e \"require('fs').rmSync('a.txt')\"",
    'grep "rm -rf" $(cat list)',
    "watch 'git status'",
    'sh -c "echo $name"',
    "tracker create 'please delete the old flag'",
]


@pytest.fixture(scope="module")
def locations(tmp_path_factory):
    return make_locations(tmp_path_factory.mktemp("opaque"))


@pytest.mark.parametrize("has_sandbox", [False, True])
@pytest.mark.parametrize("command", DESTROY)
def test_it_is_asked_about_after_always(locations, command, has_sandbox):
    grading = Grading(locations)
    grading.context = Context(has_sandbox=has_sandbox)
    verdict = grading.always("python -c 'print(1)'", command).verdict(command)
    assert (verdict.outcome, verdict.grade) == ("ask", "destroy")


@pytest.mark.parametrize("command", HARMLESS)
def test_other_opaque_text_is_remembered(locations, command):
    assert Grading(locations).always(command).outcome(command) == "allow"


@pytest.mark.parametrize(
    ("name", "runner", "call"),
    [
        ("g.py", "python", "shutil.rmtree('.git')"),
        ("g.py", "python", 'shutil.rmtree(Path("src"), ignore_errors=True)'),
        ("g.js", "node", "fs.rmSync('src', { recursive: true })"),
        ("g.rb", "ruby", "FileUtils.rm_rf 'src'"),
    ],
)
def test_the_reason_quotes_the_code_as_it_is_written(locations, name, runner, call):
    write_files(locations, {name: f"x = 1; {call}\ny = 2\n"})
    assert Grading(locations).verdict(f"{runner} {name}").reason.startswith(f"In {name}: `{call}` destroys.")


@pytest.mark.parametrize(
    ("command", "outcome", "grade"),
    [
        ("dd if=README.md bs=1 count=10", "allow", "look"),
        ("dd if=/dev/urandom count=1 | base64", "allow", "look"),
        ("dd if=.env", "ask", "reach"),
        ("dd if=/etc/hosts", "ask", "reach"),
        ('dd if="$FILE"', "ask", "opaque"),
        ("dd if=/dev/zero of=README.md", "ask", "destroy"),
        ('dd if=/dev/zero of="$DISK"', "ask", "destroy"),
        ('dd if=/dev/zero "$REST"', "ask", "destroy"),
        ("sudo dd if=/dev/zero of=/dev/sda", "ask", "destroy"),
        ("busybox dd if=/dev/zero of=/dev/sda", "ask", "destroy"),
    ],
)
def test_dd_destroys_only_with_an_output_file(locations, command, outcome, grade):
    verdict = Grading(locations).verdict(command)
    assert (verdict.outcome, verdict.grade) == (outcome, grade)
