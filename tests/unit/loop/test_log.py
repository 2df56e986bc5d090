"""The operators' log."""

import json
from datetime import datetime

from ralph_sandbox.core import events as ev
from ralph_sandbox.run import log
from ralph_sandbox.store.runs import Store


def lines(run):
    return [json.loads(line) for line in run.log.read_text().splitlines()]


def test_lines_are_in_order_and_have_each_events_own_time():
    run = Store().create()
    writer = log.Log(run)
    writer.event(ev.Warned("Careful.", at=1.5))
    writer.event(ev.Activity("tool", "Bash make", at=2.0))
    writer.event(ev.Faulted("It broke.", at=3.0))
    writer.event(ev.Ended("failed", "It broke.", at=4.0))
    writer.close()
    assert lines(run)[0] == {
        "run_id": run.id,
        "event": "warned",
        "level": "warning",
        "text": "Careful.",
        "timestamp": "1970-01-01T00:00:01.500000Z",
    }
    assert [(line["level"], datetime.fromisoformat(line["timestamp"]).second) for line in lines(run)] == [
        ("warning", 1),
        ("error", 3),
        ("info", 4),
    ]


def test_lines_arrive_while_the_run_goes_on():
    run = Store().create()
    writer = log.Log(run)
    writer.event(ev.Warned("Careful."))
    assert "Careful." in run.log.read_text()
    writer.close()
