import hmac
import json
import socket
from http.client import HTTPConnection

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.web import pages
from ralph_sandbox.views.web.server import WebServer
from tests.support.browser import serving
from tests.support.journals import Journal


class Site:
    def __init__(self, server, run):
        self.server, self.path = server, f"/{server.token}/{run.id}/"
        self.origin = f"http://127.0.0.1:{server.port}"

    def fetch(self, path=None, method="GET", body=None, **headers):
        connection = HTTPConnection(*self.server.server_address)
        connection.request(method, path or self.path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers

    def post(self, action, **fields):
        form = json.dumps({"action": action, **fields})
        return self.fetch(f"{self.path}control", "POST", form, Origin=self.origin)[:2]


@pytest.fixture
def site(journal):
    with serving() as server:
        yield Site(server, journal.begin().run)


@pytest.fixture
def resumed():
    return []


@pytest.fixture
def panel(journal, resumed):
    with serving(lambda *arguments: resumed.append(arguments)) as server:
        yield Site(server, journal.run)


def test_it_listens_on_the_loopback_alone(site, panel):
    assert {each.server.socket.getsockname()[0] for each in (site, panel)} == {"127.0.0.1"}


def test_only_the_whole_token_opens_a_page(site, journal):
    token = site.server.token
    assert "Add a parser" in site.fetch()[1]
    assert "Add a parser" in site.fetch(f"/{token}/")[1]
    for path in ("/", f"/{token[:-1]}/", f"/{token}x/", f"/{journal.run.id}/", "/%C3%A9"):
        status, body, _ = site.fetch(path)
        assert (status, "Add a parser" in body) == (403, False)


def test_no_path_leads_to_another_file(site, journal):
    (journal.run.artifacts / "1-check").mkdir(parents=True)
    paths = (
        "journal.jsonl",
        "../../web/read.json",
        "transcripts/..%2Fjournal",
        "artifacts/1-check/../../journal.jsonl",
    )
    for path in (*paths, "artifacts/1-check/%2Fetc%2Fpasswd", "artifacts/../journal.jsonl"):
        assert site.fetch(site.path + path)[0] == 404, path
    assert site.fetch(f"/{site.server.token}/%2E%2E/")[0] == 404


def test_an_artifact_is_shown_only_if_it_is_a_picture(site, journal):
    folder = journal.run.artifacts / "1-check"
    folder.mkdir(parents=True)
    for name, kind in (
        ("a b.png", "image/png"),
        ("c.html", "application/octet-stream"),
        ("d.svg", "application/octet-stream"),
    ):
        (folder / name).write_text("<script>")
        _, body, headers = site.fetch(f"{site.path}artifacts/1-check/{name.replace(' ', '%20')}")
        assert (body, headers["Content-Type"], headers["X-Content-Type-Options"]) == (
            "<script>",
            kind,
            "nosniff",
        )
    assert 'href="./a%20b.png"' in site.fetch(f"{site.path}artifacts/1-check/")[1]


def test_a_restart_keeps_the_address_unless_a_new_one_is_asked_for(journal):
    def address(**options):
        with WebServer(Store(), **options) as server:
            return server.token, server.port

    first = address()
    assert address() == first
    assert address(resume=print)[0] != first[0]
    with socket.create_server(("127.0.0.1", first[1])):
        assert address()[1] != first[1]
    assert address(renew=True)[0] != first[0]
    assert (Store().root / "web").stat().st_mode & 0o077 == 0


def test_the_server_proves_that_it_knows_the_token_on_its_own_port(site):
    token, port = site.server.token.encode(), site.server.port
    assert site.fetch("/proof?abc")[1] == hmac.new(token, b"%d abc" % port, "sha256").hexdigest()


def test_a_foreign_host_header_is_refused_even_with_the_token(site):
    for host in ("rebound.test", "localhost.rebound.test", "127.0.0.1@rebound.test", ""):
        assert site.fetch(Host=host)[0] == 403
    assert site.fetch(Host="localhost:9999")[0] == 200


def test_without_control_nothing_can_be_changed(site, journal):
    with journal.run.lock():
        assert [site.post(action, note="x")[0] for action in ("pause", "cancel_now", "steer")] == [403] * 3
        assert {site.fetch(method=method)[0] for method in ("PUT", "DELETE")} == {501}
        assert "<button" not in site.fetch()[1]
    assert journal.run.waiting() == []


def test_a_change_needs_a_post_the_token_and_the_page_s_own_origin(panel, site, journal):
    path, form = f"{panel.path}control", json.dumps({"action": "steer", "note": "x"})
    others = ("null", "http://evil.test", "http://127.0.0.1:1", f"{panel.origin}.evil.test", "")
    refused = [
        panel.fetch(path, "POST", form),
        *(panel.fetch(path, "POST", form, Origin=origin) for origin in others),
        panel.fetch(path, "POST", form, Origin="http://evil.test", Host="evil.test"),
        panel.fetch(f"{site.path}control", "POST", form, Origin=panel.origin),
    ]
    assert {status for status, *_ in refused} == {403}
    assert panel.fetch(f"{path}?action=steer&note=x", "GET", form, Origin=panel.origin)[0] == 404
    assert journal.run.waiting() == []
    assert panel.fetch(path, "POST", form, Origin=panel.origin)[0] == 200
    assert journal.run.waiting() == [ev.Requested("steer", "x")]


@pytest.mark.parametrize(
    "body", ["", "[]", "{", '{"action": 1}', '{"action": "rm"}', '{"action": "steer"}', "[" * 5000]
)
def test_a_malformed_form_is_refused(panel, journal, body):
    assert panel.fetch(f"{panel.path}control", "POST", body, Origin=panel.origin)[0] == 400
    assert journal.run.waiting() == []


def test_a_limit_can_only_be_raised_and_not_past_the_ceiling(panel, journal):
    journal.resume(ceilings={"max_cost": 50.0})
    with journal.run.lock():
        for value, words in (
            ("10", "only be raised"),
            ("51", "machine-wide"),
            ("5,00", "not a cost"),
            ("$25", "No limit"),
        ):
            status, text = panel.post("raise", max_cost=value)
            assert (status, words in text) == (400, True)
        assert panel.post("raise", max_cost="$40", max_time="12h", max_iterations="10")[0] == 200
    assert journal.run.waiting() == [ev.LimitsRaised({"max_cost": 40.0, "max_time": 43200.0})]


def test_a_stopped_run_takes_no_stale_request_and_resumes_with_the_limit_that_it_needs(
    panel, journal, resumed
):
    journal.resume(limits=Limits(max_iterations=1, max_cost=5.0)).iterate().end("max_iterations")
    assert [panel.post(action)[0] for action in ("pause", "cancel", "continue", "raise")] == [400] * 4
    assert panel.post("resume", max_iterations="1")[0] == 400
    assert panel.post("resume", max_cost="7")[0] == 200
    assert (resumed, journal.run.waiting()) == (
        [(journal.run.id, {"max_iterations": "2", "max_cost": "7"})],
        [],
    )


def test_the_page_is_sent_again_only_when_the_run_has_moved(site, journal):
    seen = {"If-None-Match": site.fetch()[2]["ETag"]}
    assert site.fetch(**seen)[0] == 304
    journal.run.steer("A queued note")
    assert "A queued note" in site.fetch(**seen)[1]
    journal.add(ev.Activity("said", "Something new"))
    assert "Something new" in site.fetch(**seen)[1]


def test_the_feed_says_where_its_oldest_rows_are(site, journal, monkeypatch):
    monkeypatch.setattr(pages, "FEED_ROWS_KEPT", 5)
    journal.add(*(ev.Activity("said", f"Row {number}") for number in range(1, 10)))
    feed = site.fetch(f"{site.path}feed?from=0&to=7")[1]
    assert ["ralph-sandbox logs" in feed, "Row 4" in feed, "Row 6" in feed, "Row 7" in feed] == [
        True,
        False,
        True,
        False,
    ]


def test_a_served_transcript_is_whole(site, tmp_path):
    journal = Journal(tmp_path).talk(
        TranscriptEntry("tool", "", "Bash a", "1"),
        TranscriptEntry("result", "a" * 9000 + "MIDDLE" + "z" * 9000, call="1"),
    )
    assert "MIDDLE" in site.fetch(f"/{site.server.token}/{journal.run.id}/transcripts/0001-iteration-1")[1]


def test_a_removed_run_is_an_error_with_a_reason(site, journal):
    journal.run.journal.unlink()
    status, body, _ = site.fetch()
    assert (status, "cannot be read" in body) == (500, True)


def test_a_port_in_use_is_explained(site):
    with pytest.raises(UsageError, match=r"in use.*--port"):
        WebServer(Store(), site.server.port)
