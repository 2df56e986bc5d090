"""What the controller makes of the gateway's reports about the model."""

import time

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.gateway import protocol as gw
from ralph_sandbox.run import gateway_monitor as meter_module
from ralph_sandbox.run.gateway_monitor import GatewayMonitor
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.runs import Store

TERMS = Terms("A task", "DONE", Limits())
SERVED = gw.Usage("main", 1, 1, 0, 0, 0.0)
UNREACHABLE = gw.ModelFailure("unreachable", "Connection refused", 502)


@pytest.fixture
def recorder():
    run = Store().create()
    with Recorder(run, ev.Started(run.id, "/repo", TERMS), []) as recorder:
        yield recorder


def told(monitor, *reports):
    for report in reports:
        monitor.on_report(report)
    return monitor


@pytest.mark.parametrize(
    ("before", "kind", "status", "model", "blocks_all_calls"),
    [
        ((), "rejected_key", 401, "main", True),
        ((SERVED,), "rejected_key", 401, "main", True),
        ((SERVED,), "usage_limit", 429, "main", True),
        ((SERVED,), "no_credit", 400, "other", True),
        ((), "rejected_key", 403, "other", False),
        ((SERVED,), "rejected_key", 401, "other", False),
        ((SERVED,), "usage_limit", 429, "other", False),
        ((SERVED,), "usage_limit", 429, "", False),  # the first release's gateway names no model
    ],
)
def test_a_refusal_ends_the_turn_only_if_it_is_about_every_call(
    recorder, before, kind, status, model, blocks_all_calls
):
    monitor = told(GatewayMonitor(recorder), *before, gw.ModelFailure(kind, "No.", status, None, model))
    assert monitor.blocks_all_calls(monitor.failure) is blocks_all_calls


def test_a_403_from_a_model_that_has_just_answered_is_about_that_call(recorder):
    monitor = told(
        GatewayMonitor(recorder), SERVED, gw.ModelFailure("rejected_key", "Blocked.", 403, None, "main")
    )
    assert monitor.failure.kind == "bad_request"


def test_a_later_answer_turns_one_models_refusal_into_a_warning_but_does_not_lift_a_cap(recorder):
    monitor = told(
        GatewayMonitor(recorder), gw.ModelFailure("rejected_key", "No.", 403, None, "other"), SERVED
    )
    assert monitor.failure is None
    assert "refused a call to other" in recorder.state.warnings[0]
    told(monitor, gw.ModelFailure("max_cost", "Spent.", 402), SERVED, gw.Flowing(), UNREACHABLE)
    assert monitor.failure.kind == "max_cost"


@pytest.mark.parametrize(("model", "warnings"), [("other", 1), ("main", 0)])
def test_a_subagents_model_that_the_service_does_not_have_is_named(recorder, model, warnings):
    told(
        GatewayMonitor(recorder),
        SERVED,
        gw.ModelFailure("bad_request", "Not found.", 404, None, model),
        SERVED,
    )
    assert len([text for text in recorder.state.warnings if f"a call to {model}" in text]) == warnings


def test_bytes_that_turn_out_to_be_no_reply_do_not_give_a_bad_address_more_time(recorder, monkeypatch):
    monitor = told(GatewayMonitor(recorder), UNREACHABLE)
    later = time.monotonic() + meter_module.FIRST_CONTACT
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert told(monitor, gw.Flowing(), UNREACHABLE).bad_address


def test_an_address_is_bad_only_until_it_has_served_a_call_since_the_run_was_last_resumed(
    recorder, monkeypatch
):
    monitor = told(GatewayMonitor(recorder), UNREACHABLE)
    assert not monitor.bad_address
    monkeypatch.setattr(meter_module, "FIRST_CONTACT", 0)
    assert monitor.bad_address
    assert not told(monitor, gw.Held("server_error", "Overloaded", 529, 1)).bad_address
    assert not told(monitor, SERVED, UNREACHABLE).bad_address
    assert not told(GatewayMonitor(recorder), UNREACHABLE).bad_address
    recorder.record(ev.Resumed(TERMS))
    assert told(GatewayMonitor(recorder), UNREACHABLE).bad_address


def test_calls_held_side_by_side_show_as_one_wait_until_the_last_is_released(recorder):
    monitor = told(GatewayMonitor(recorder), gw.Held("rate_limit", "Slow down.", 429, 300))
    first = recorder.state.wait
    told(monitor, gw.Held("rate_limit", "Slow down.", 429, 301), gw.Flowing())
    assert (recorder.state.wait, monitor.holding) == (first, True)
    assert first.reason.endswith("(Slow down)")
    told(monitor, gw.Released())
    assert (recorder.state.wait, monitor.holding) == (None, False)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_setting_the_clock_changes_no_duration(recorder, monkeypatch, step):
    monitor = told(
        GatewayMonitor(recorder), SERVED, gw.Paced(600), gw.ModelFailure("rate_limit", "No.", 429, 600)
    )
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + step)
    assert monitor.holding
    assert monitor.retry_at - time.time() == pytest.approx(600, abs=60)
    assert time.monotonic() - monitor.last_reply_at == pytest.approx(0, abs=60)
