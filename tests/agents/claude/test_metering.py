import random

import pytest

from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.spend.usage import Usage

SERVED_AS = {"claude-big[1m]": "claude-big", "claude-small": "claude-small-20250101"}


class Charges(dict):
    def used(self, request_id, principal, model, usage, *, estimated, extras):
        assert min(usage.input, usage.output) >= 0
        self[request_id] = usage


def totals(billed):
    empty = {"cacheReadInputTokens": 0, "cacheCreationInputTokens": 0}
    return {
        name: {"inputTokens": usage.input, "outputTokens": usage.output, "canonicalModel": name.split("[")[0], **empty}
        for name, usage in billed.items()
    }


@pytest.mark.parametrize("seed", range(25))
def test_charges_come_to_the_totals_in_any_order(seed):
    """A request is seen early, late or never, and anyone may reconcile in between."""
    chance, charges = random.Random(seed), Charges()
    meter = Meter(charges)
    billed = dict.fromkeys(SERVED_AS, Usage(input=500, output=50))
    meter.start_from(totals(billed))
    late, expected = [], Usage()
    for number in range(30):
        model, principal = chance.choice(list(SERVED_AS)), chance.choice(["a", "b"])
        usage = Usage(input=chance.randint(1, 999), output=chance.randint(1, 99))
        counts = {"input_tokens": usage.input, "output_tokens": 1}
        message = {"id": number, "model": SERVED_AS[model], "usage": counts}
        when = chance.choice(["early", "late", "never"])
        if when == "early":
            meter.saw(principal, message)
        elif when == "late":
            late.append((principal, message))
        billed[model] += usage
        expected += usage
        meter.reconcile(totals(billed), chance.choice(["main", "a", "b"]))
    for principal, message in late * 2:
        meter.saw(principal, message)
    meter.reconcile(totals(billed))
    assert sum(charges.values(), Usage()) == expected
