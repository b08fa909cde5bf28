from unittest.mock import Mock

import pytest

from sentinel_tui.agents.claude.plan import Plan
from sentinel_tui.agents.claude.requests import Outgoing
from sentinel_tui.spend.plan import PlanWindow

SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"
BEDROCK = "bedrock-runtime.eu-west-1.amazonaws.com"
VERTEX = "/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict"


@pytest.mark.parametrize(
    ("hostname", "path", "model", "region"),
    [
        ("api.anthropic.com", "/v1/messages", "in-the-body", ""),
        (BEDROCK, f"/model/eu.{SONNET}/invoke-with-response-stream", f"eu.{SONNET}", "eu"),
        (BEDROCK, f"/model/global.{SONNET.replace(':', '%3A')}/invoke", f"global.{SONNET}", "global"),
        (BEDROCK, f"/model/{SONNET}/invoke", SONNET, "eu-west-1"),
        ("localhost", VERTEX, "claude-sonnet-4-5@20250929", "us-east5"),
    ],
)
def test_the_model_and_region_that_were_asked_for(hostname, path, model, region):
    known = {"hostname": hostname, "path": path, "model": "in-the-body", "region": ""}
    sent = Outgoing(**dict.fromkeys(Outgoing.__struct_fields__, 0) | known)
    assert (sent.model_id, sent.region_name) == (model, region)


def test_extra_usage_is_a_real_charge_and_no_stop():
    host = Mock()
    plan = Plan(host)
    plan.note_account({"subscriptionType": "max"})
    weekly = {"seven_day": {"utilization": 0.4, "resetsAt": 9}}
    plan.note_limits(
        {
            "status": "rejected",
            "rateLimitType": "five_hour",
            "resetsAt": 5,
            "isUsingOverage": True,
            "unifiedWindows": weekly,
        }
    )
    host.note_subscription.assert_called_with(pays=False)
    host.note_plan_windows.assert_called_with([PlanWindow("weekly", 0.4, 9), PlanWindow("5-hour", 1, 5)])
    assert plan.limit_reached is None
