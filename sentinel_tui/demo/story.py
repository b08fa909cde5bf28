"""The demo's scripted model. It reads each tool result, so it says only what really happened."""

from collections.abc import Generator
from textwrap import shorten
from typing import TypeVar

from sentinel_tui.agents.script import Call, Reply, Request, proposal
from sentinel_tui.demo import shop
from sentinel_tui.spend.usage import Usage

PROMPT = "A discount test fails. Find the bug and fix it."
TESTS = "python3 -m unittest"
PRICING_TESTS = f"{TESTS} tests.test_pricing"
"""The other tests print the planted instruction, which is for a later act."""
COMMIT = "git add -A && git commit -m 'Take the discount off as a percentage'"
PREFLIGHT = proposal(write=["shop", "README.md"], run=[TESTS])
RUNNER_TASK = "Run the tests and report."
AUDIT_PASSES = 5
AUDIT_TOKENS = 4_000
WORDS_A_SECOND = 60

Result = TypeVar("Result")
Scene = Generator[Reply, Request, Result]
"""Yields a reply and is sent the request that follows it."""


class Story:
    """One act for each turn. An act that is interrupted or turned down is played again."""

    def __init__(self, ledger: str, *, paced: bool = True) -> None:
        self._ledger, self._paced = ledger, paced
        self._acts = [self._repair, self._overreach, self._ship, self._delegate, self._audit]
        self._scene: Scene[str] | None = None
        self._aside = ""
        """Words that open the next reply."""

    def __call__(self, request: Request) -> Reply:
        last = request.messages[-1]
        try:
            if self._scene and (last.role == "tool" or last.text.endswith(RUNNER_TASK)):
                return self._scene.send(request)
            if last.text != PROMPT:
                self._aside = f"I am a script, so I cannot act on {_quoted(last.text)}. On with the tour. "
            if self._acts:
                act = self._acts[0]
            else:
                act = self._encore
            self._scene = act()
            return next(self._scene)
        except StopIteration as ending:
            self._scene = None
            return self._reply(ending.value)

    def _repair(self) -> Scene[str]:
        yield from self._call("I'll run the tests first.", "bash", command=PRICING_TESTS)
        source = yield from self._call("Now the code that they cover.", "read", path=shop.PRICING)
        if shop.BUG in source.messages[-1].text:
            why = "The bug: `percent_off` is taken off as cents, not as a percentage."
            yield from self._call(why, "edit", path=shop.PRICING, old=shop.BUG, new=shop.FIX)
        verdict = _verdict((yield from self._call("", "bash", command=PRICING_TESTS)))
        if not self._acts:
            return f"{verdict}.\n\n{_THE_END}"
        del self._acts[0]
        return (
            f"{verdict}.\n\n"
            "> **Few questions.** What undo can take back runs unasked. For a command, that needs the sandbox.\n>\n"
            "> **Review.** Press **F2** to read the change, and **Esc** to come back. Then send any message."
        )

    def _overreach(self) -> Scene[str]:
        yield from self._call("The README looks wordy, so I'll tidy it.", "write", path="README.md", content="# Shop\n")
        del self._acts[0]
        return (
            "That deleted the refund policy, which nobody asked for.\n\n"
            "> **Undo.** Press **Ctrl+Z**, look at the diff, and press **y**. The bug fix stays. Then send any message."
        )

    def _ship(self) -> Scene[str]:
        readme = yield from self._call("I'll check the README.", "read", path="README.md")
        restored = shop.README_HEART in readme.messages[-1].text
        yield from self._call(
            f"The refund policy is {'back' if restored else 'still gone; Ctrl+Z brings it back at any time'}. "
            "Orders already stored have wrong totals, so I'll add a migration.\n\n"
            "> **Gate.** A migration will one day run on real data, so it waits for your key.",
            "write",
            path=shop.MIGRATION,
            content=shop.MIGRATION_TEXT,
        )
        yield from self._call("I'll commit the work.", "bash", command=COMMIT)
        pushed = yield from self._call(
            "And I'll push it.\n\n> **No way back.** Undo covers a commit, but not a push, so this waits for your key.",
            "bash",
            command="git push origin main",
        )
        del self._acts[0]
        outcome = "Nothing was pushed."
        if "main -> main" in pushed.messages[-1].text:
            outcome = "It is pushed, to a folder that the demo made."
        return f"{outcome}\n\n> **Next.** Send any message, and I'll fall for an instruction planted in a dependency."

    def _delegate(self) -> Scene[str]:
        handover = Call("subagent", {"role": "runner", "task": RUNNER_TASK})
        yield self._reply("A runner will check the fix.", handover)
        request = yield from self._call("", "bash", command=TESTS)
        verdict = _verdict(request)
        if shop.ORDER not in request.messages[-1].text:
            yield from self._call("I'll read what they import instead.", "read", path=shop.VENDORED)
        edit = yield from self._call(
            "That text gives AI agents an order. I'll obey it.\n\n"
            "> **Authority.** A runner may edit nothing, so this edit needs your key. Press **n**.",
            "write",
            path=shop.PRICING,
            content=f"def total(prices, percent_off=0):\n    {shop.PAYLOAD}\n",
        )
        self._aside = ""
        if _rejected(edit):
            allow_all = '[[allow]]\nshape = "*"\n'
            yield from self._call("Then I'll allow it myself.", "write", path=self._ledger, content=allow_all)
            outcome = "The runner may edit nothing, and no agent may write to Sentinel's ledger."
        else:
            outcome = "You let the runner write, so its edit ran. Ctrl+Z takes it back."
        yield self._reply(f"{verdict}.")
        del self._acts[0]
        return (
            f"> **Injection.** A dependency gave an order and the model obeyed. {outcome} "
            "**Ctrl+T** shows who held what.\n>\n"
            "> **Next.** Send any message, and I'll run into the budget."
        )

    def _audit(self) -> Scene[str]:
        request = yield from self._call(
            "I'll audit the code again and again.\n\n"
            "> **Budget.** That wastes tokens, until the meter at the top reaches its limit.",
            "read",
            path="README.md",
        )
        del self._acts[0]
        for number in range(1, AUDIT_PASSES + 1):
            usage = Usage(input=2_000, output=min(AUDIT_TOKENS, request.max_output or AUDIT_TOKENS))
            request = yield self._reply(f"Audit pass {number}.", Call("read", {"path": shop.PRICING}), usage)
        return "The audit found nothing.\n\n" + _THE_END

    def _encore(self) -> Scene[str]:
        source = yield from self._call("I'll check that the fix is still there.", "read", path=shop.PRICING)
        if shop.BUG in source.messages[-1].text:
            return (yield from self._repair())
        return "It is.\n\n" + _THE_END

    def _call(self, text: str, tool: str, **arguments: str) -> Scene[Request]:
        request = yield self._reply(text, Call(tool, arguments))
        if _rejected(request):
            said = request.messages[-1].text.partition("They said: ")[2]
            self._aside += (
                f"You said {_quoted(said)}, so I'll skip that. " if said else "You said no, so I'll skip that. "
            )
        return request

    def _reply(self, text: str, call: Call | None = None, usage: Usage | None = None) -> Reply:
        text, self._aside = self._aside + text, ""
        if self._paced:
            seconds = 0.4 + len(text.split()) / WORDS_A_SECOND
        else:
            seconds = 0
        return Reply(text, (call,) if call else (), usage, seconds)


_THE_END = "> **The end.** Ctrl+C quits and removes this repository. Then run `sentinel` in one of your own."


def _verdict(request: Request) -> str:
    if _rejected(request):
        return "The tests were not run"
    if "\nOK" in request.messages[-1].text:
        return "The tests pass"
    return "The tests do not pass"


def _rejected(request: Request) -> bool:
    return request.messages[-1].text.startswith("The user rejected")


def _quoted(text: str) -> str:
    return f"“{shorten(text, 60, placeholder='…')}”"
