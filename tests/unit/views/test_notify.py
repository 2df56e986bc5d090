import socket
import sys

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host import python_packages
from ralph_sandbox.views import notify
from tests.support.journals import HOSTILE, TOKEN
from tests.support.story import Story


@pytest.mark.parametrize(
    ("installed", "command"),
    [
        (["pip"], "'/my env/python' -m pip install apprise"),
        ([], "uv pip install --python '/my env/python' apprise"),
    ],
)
def test_without_apprise_the_advice_installs_it_where_this_program_is(monkeypatch, installed, command):
    monkeypatch.setattr(python_packages, "find_spec", lambda name: name if name in installed else None)
    monkeypatch.setattr(sys, "executable", "/my env/python")
    with pytest.raises(UsageError) as refusal:
        notify.check_targets(["json://hook.test"])
    assert refusal.value.next_step == f"Install it: {command}"


def test_no_secret_or_mention_of_the_agent_s_leaves_in_a_notification():
    sent = []

    class Recording(notify.Notifier):
        def _send(self, title, body):
            sent.append(f"{title}\n{body}")

    notifier, ended = Recording(["json://hook.test"], pytest.fail), ev.Ended("blocked", HOSTILE)
    notifier.show(ended, Story().tell(ended).state)
    notifier.finish()
    (text,) = sent
    assert "[likely secret]" in text
    assert not any(part in text for part in (TOKEN[4:20], "@someone", "<script>"))


def test_a_notification_that_hangs_holds_up_neither_the_run_nor_its_end(monkeypatch):
    monkeypatch.setattr(notify, "SEND_TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        failures, ended = [], ev.Ended("completed", "Done.")
        notifier = notify.Notifier([f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"], failures.append)
        notifier.show(ended, Story().tell(ended).state)
        with silent.accept()[0]:
            notifier.finish()
            assert failures == ["Warning: a notification was still on its way after 0.1s, and may be lost."]
