import pytest

from sentinel_tui.agents.patches import PREVIEW_LIMIT, patch_effects
from sentinel_tui.policy.calls import Read, Write


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_file_is_an_effect_with_its_result(tmp_path, ending):
    new, kept, old, moved, gone = (str(tmp_path / name) for name in ("new", "kept", "old", "moved", "gone"))
    (tmp_path / "kept").write_text("x\nanchor\nx\n")
    (tmp_path / "old").write_text("a\n")
    text = patch(
        "*** Add File: new\n+*** Delete File: text\n*** Update File: kept\n@@ anchor\n-x\n+y\n"
        "*** Update File: old\n*** Move to: moved\n@@\n a\n+b\n*** Delete File: gone"
    )
    assert patch_effects(text.replace("\n", ending), str(tmp_path)) == [
        Write(new, "*** Delete File: text\n"),
        *(Read(kept), Write(kept, "x\nanchor\ny\n")),
        *(Read(old), Write(old, deletes=True), Write(moved, "a\nb\n")),
        Write(gone, deletes=True),
    ]


def test_a_hunk_that_does_not_match_has_no_preview(tmp_path):
    (tmp_path / "a").write_text("one\n")
    assert patch_effects(patch("*** Update File: a\n@@\n-two\n+three"), str(tmp_path))[1] == Write(str(tmp_path / "a"))


@pytest.mark.parametrize(
    "body",
    [
        "",
        "*** Add File: a\n+x\n  *** Delete File: b",
        "*** Add File: ~/a",
        "*** Add File:  a",
        "*** Add File: link/../a",
        "*** Move to: a",
        "*** Environment ID: other\n*** Delete File: a",
    ],
)
def test_an_ambiguous_patch_is_refused(body):
    with pytest.raises(ValueError, match=r"patch|path|indented|Move"):
        patch_effects(patch(body), "/repo")


@pytest.mark.parametrize("extra", [0, 1])
def test_a_file_past_the_limit_has_no_preview(tmp_path, extra):
    (tmp_path / "a").write_text("old\n".ljust(PREVIEW_LIMIT + extra, "x"))
    _, write = patch_effects("*** Begin Patch\n*** Update File: a\n@@\n-old\n+new\n*** End Patch", str(tmp_path))
    assert (write == Write(write.path)) == bool(extra)
