from sentinel_tui.cards.plain import plain_card
from sentinel_tui.cards.plan import plan_card
from sentinel_tui.cards.question import question_card
from sentinel_tui.journal.cards import ALWAYS, ONCE, REJECT, Card, Detail


def card(subject="git push", **fields):
    return Card("1", "approval", "main", "Run this?", subject, (ONCE, ALWAYS, REJECT), **fields)


def test_it_gives_the_reason_the_blast_radius_and_what_always_remembers():
    details = (Detail("Blast radius", "drops 2 columns"),)
    plain = plain_card(card(grade="reach", why=("It pushes.",), remembers=("git push",), details=details))
    assert plain.text.splitlines() == [
        "│ git push",
        "",
        "Blast radius",
        "│ drops 2 columns",
        "",
        "Kind: reaches outside",
        "Why: It pushes.",
        '"always" remembers git push',
    ]
    assert [option.value for option in plain.options] == ["once", "always", "reject"]
    assert plain.dismissal == "reject"


def test_an_agents_text_can_neither_steer_the_terminal_nor_pass_for_a_reason():
    plain = plain_card(card("ls\x1b[2J\r\nWhy: it only reads", why=("a\nWhy: b",)))
    assert plain.text.splitlines() == ["│ ls\\x1b[2J\\r", "│ Why: it only reads", "", "Why: a\\nWhy: b"]


def test_a_long_detail_is_cut_only_where_watch_can_show_it_and_the_subject_never():
    long = "\n".join(f"line {number}" for number in range(50))
    with_diff = card(details=(Detail("Diff", long),))
    assert "line 49" not in plain_card(with_diff).text
    assert "cut short" in plain_card(with_diff).text
    assert "line 49" in plain_card(with_diff, has_watch=False).text
    assert "line 49" in plain_card(card(long)).text


def test_a_plan_names_the_edits_that_it_would_allow():
    assert plain_card(plan_card("Do it.", ["a.py"], may_edit_tree=False)).text.endswith("May edit: a.py")


def test_a_question_has_distinct_labels_and_closing_it_chooses_no_option():
    plain = plain_card(question_card("main", "Which?", ("same", "same"), allows_many=True))
    assert [option.label for option in plain.options] == ["same (1)", "same (2)", "answer in your own words"]
    assert plain.dismissal == "own"
