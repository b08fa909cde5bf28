import re

from tests.support.terminal import Terminal


def test_the_way_to_resume_is_printed_only_when_it_works(repo, environment):
    def quit_after(text, *arguments):
        with Terminal(arguments, cwd=repo, environment=environment) as terminal:
            terminal.wait_for(text)
            terminal.press("ctrl+c")
            assert terminal.wait_for_exit() == 0
            return re.findall(r"To carry on: sentinel (.*?)\r", terminal.output)

    assert quit_after("stopped", "--agent", "builtin") == []
    (hint,) = quit_after("The turn failed.", "--agent", "builtin", "my task")
    assert quit_after("my task", *hint.split()) == [hint]
