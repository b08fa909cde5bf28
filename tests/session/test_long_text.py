"""Text past a size limit of a session."""

from sentinel_tui.journal.events import Finished, Noticed, Prompted
from tests.support.driver import bash


async def test_a_prompt_past_the_limit_is_not_sent(drive):
    async with drive("Done.") as driver:
        driver.session.send("x" * 1_000_001)
    assert any("The limit is 1,000,000" in notice.text for notice in driver.of(Noticed))
    assert not driver.of(Prompted)


async def test_long_output_is_cut_and_leaves_no_half_of_a_key(drive, repo):
    (repo / "long.txt").write_text(f"{'x ' * 7_492}sk-Dummy7Leak{'0' * 30}{' y' * 20_000}")
    async with drive(bash("cat long.txt")) as driver:
        await driver.turn("go")
    output = driver.of(Finished)[0].output
    assert "characters left out" in output
    assert len(output) <= 30_200
    assert "Dummy7Leak" not in output
