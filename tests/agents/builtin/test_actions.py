"""The tools, on real files and shells."""

import os

import pytest

from sentinel_tui.agents.script import Call, Reply
from sentinel_tui.journal.events import Asked


@pytest.fixture
def perform(scripted):
    """Makes one call, and returns what the model got back. `meanwhile` runs while its card is open."""

    async def run(tool, answer="once", meanwhile=None, **arguments):
        seen = []

        def script(request):
            seen.append(request.messages[-1].text)
            return Reply(calls=(Call(tool, arguments),)) if len(seen) == 1 else Reply("Done.")

        async with scripted(script, [] if meanwhile else [answer]) as driver:
            driver.session.send("go")
            if meanwhile:
                card = (await driver.until(Asked)).card
                meanwhile()
                driver.answers.append(answer)  # The monitor asks again if the call has come to mean something else.
                driver.session.answer(card.id, answer)
            await driver.session.idle()
        return seen[1]

    return run


async def test_read_pages_a_file_and_lists_a_folder(perform, repo):
    (repo / "data/inner").mkdir(parents=True)
    (repo / "data/lines.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    assert await perform("read", path="data") == "inner/\nlines.txt\n"
    assert await perform("read", path="data/lines.txt") == "one\ntwo\nthree\n"
    page = await perform("read", path="data/lines.txt", offset=2, limit=1)
    assert page == "two\n[There is more. Read on with offset=3.]"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_bytes(b"\x7fELF\0"), "binary"),
        (lambda path: path.write_text("x" * 1_000_000), "line cut"),
        (lambda path: path.write_text(("x" * 99 + "\n") * 5000), "offset=301"),
        (lambda path: path.write_text("x\n" * 2001), "offset=2001"),
        (lambda path: None, "No such file"),
    ],
)
async def test_read_is_bounded_and_never_blocks(perform, repo, make, words):
    make(repo / "odd")
    result = await perform("read", path="odd")
    assert words in result and len(result) < 31_000


async def test_an_edit_goes_through_a_link_and_keeps_mode_and_line_endings(perform, repo):
    script = repo / "run.sh"
    script.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    script.chmod(0o750)
    (repo / "link").symlink_to("run.sh")
    await perform("edit", path="link", old="one\ntwo", new="1\n2")
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n"
    assert script.stat().st_mode & 0o777 == 0o750
    assert (repo / "link").is_symlink() and not list(repo.glob(".sentinel-*"))


async def test_an_edit_leaves_another_encoding_alone(perform, repo):
    (repo / "old.txt").write_bytes(b"caf\xe9")
    assert "not UTF-8" in await perform("edit", path="old.txt", old="caf", new="x")
    assert (repo / "old.txt").read_bytes() == b"caf\xe9"


async def test_a_file_past_the_size_limit_is_not_changed(perform, repo):
    with (repo / "big").open("wb") as file:
        file.truncate(10_000_001)
    assert "larger than 10 MB" in await perform("write", path="big", content="small")
    assert (repo / "big").stat().st_size == 10_000_001


async def test_a_refused_edit_tells_nothing_of_the_file(perform, tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("token=abc")
    right, wrong = [await perform("edit", "reject", path=str(private), old=guess, new="x") for guess in ("=a", "=z")]
    assert right == wrong
    assert private.read_text() == "token=abc"


@pytest.mark.parametrize("existed", [True, False])
async def test_a_file_saved_while_the_card_is_open_is_not_overwritten(perform, tmp_path, existed):
    file = tmp_path / "outside.txt"
    if existed:
        file.write_text("old")
    result = await perform("write", meanwhile=lambda: file.write_text("mine"), path=str(file), content="agent's")
    assert "changed while" in result
    assert file.read_text() == "mine"


@pytest.mark.parametrize("tool", ["read", "write"])
async def test_a_link_moved_while_the_card_is_open_is_not_followed(perform, repo, tmp_path, tool):
    for name in ("shown", "other"):
        (tmp_path / name).write_text("same")
    link = repo / "link"
    link.symlink_to(tmp_path / "shown")

    def move():
        link.unlink()
        link.symlink_to(tmp_path / "other")

    assert "somewhere else" in await perform(tool, meanwhile=move, path="link", content="new")
    assert (tmp_path / "other").read_text() == "same"


async def test_bash_reports_failure_and_time_out(perform):
    assert await perform("bash", command="echo oops; exit 3") == "oops\n[Exit code 3.]"
    assert "Timed out after 0.2 seconds" in await perform("bash", command="sleep 60", timeout=0.2)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [("grep", {}, "no tool named"), ("write", {"path": "a"}, "content"), ("read", {"path": "a\0"}, "not valid")],
)
async def test_a_malformed_call_goes_back_to_the_model(perform, tool, arguments, words):
    assert words in await perform(tool, **arguments)
