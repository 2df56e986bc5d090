"""The served page in a real browser: it keeps the reader's place, and says when it is not live."""

import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from ralph_sandbox.core import events as ev
from tests.support.browser import PHONE, serving, tab
from tests.support.command import Command
from tests.support.journals import Journal, hostile_run, run_with_lanes
from tests.support.repos import make_repo
from tests.support.waiting import eventually

expect.set_options(timeout=60_000)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": ""})


@pytest.fixture
def live(repo):
    journal = Journal(repo, start=time.time())
    with journal.run.lock():
        yield journal


def test_an_open_file_stays_open_and_in_place_when_others_appear_above_it(browser, live):
    live.iterate({"m.py": "m\n" * 100, "z.py": "the line that I read\n" + "z\n" * 100})
    with serving(print) as server, tab(browser, server.url(live.run)) as opened:
        page = opened.page
        page.fill("textarea", "Half a note")
        page.locator("#changes summary", has_text="z.py").click()
        line = page.locator("#changes").get_by_text("the line that I read")
        line.evaluate("line => line.scrollIntoView()")
        before = line.bounding_box()
        live.iterate({"a.py": "a\n", ".envrc": ""}).add(ev.Warned("Look out."))
        expect(page.locator("#changes")).to_contain_text("a.py")
        assert page.locator("#changes details[open] code").all_inner_texts() == ["z.py"]
        assert line.bounding_box()["y"] == pytest.approx(before["y"], abs=1)
        assert page.input_value("textarea") == "Half a note"


def test_the_feed_follows_its_end_scrolls_back_to_its_start_and_has_no_holes(browser, live):
    def say(start, stop):
        live.add(*(ev.Activity("said", f"Row {number}.") for number in range(start, stop)), seconds=0)

    say(0, 450)
    with serving() as server, tab(browser, server.url(live.run)) as opened:
        page, feed = opened.page, opened.page.locator("#feed")
        feed.scroll_into_view_if_needed()
        say(450, 700)
        expect(page.get_by_text("Row 699.")).to_be_in_viewport()
        for first in ("Row 150.", "Row 0."):
            feed.evaluate("feed => feed.scrollTop = 0")
            expect(feed.locator("span").first).to_have_text(first)
        expect(page.get_by_text("Row 152.")).to_be_in_viewport()
        say(700, 701)
        expect(feed.locator("span")).to_have_text([f"Row {number}." for number in range(701)])
        expect(page.get_by_text("Row 152.")).to_be_in_viewport()


def test_it_shows_limits_and_a_wait_and_lists_the_runs(browser, live, tmp_path):
    other = Journal(tmp_path / "elsewhere", title="An older job").iterate().end("stalled")
    live.iterate().add(ev.Waiting(time.time() + 7290, "the plan's usage limit is reached"), seconds=0)
    with serving() as server, tab(browser, server.url(live.run), PHONE) as opened:
        page = opened.page
        for text in ("1 of 10", "of 8h", "$0.25 of $25.00"):
            assert text in page.inner_text("#limits")
        assert page.inner_text("#reason").startswith("2h1m to go")
        page.get_by_text("All runs").click()
        assert page.locator("#runs .badge").all_inner_texts() == ["Waiting", "Stalled"]
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]
        page.get_by_text(str(other.repo)).click()
        expect(page.locator("h1")).to_have_text("An older job")


def test_it_says_when_it_last_heard_and_recovers_from_a_suspend_and_a_restart(browser, live, repo, tmp_path):
    ralph = Command(repo, tmp_path)
    watching = ralph.start("watch", "--web")
    try:
        with tab(browser, eventually(lambda: watching.stdout.strip(), "the address")) as opened:
            offline = opened.page.locator("#offline")
            watching.signal_group(signal.SIGSTOP)
            expect(offline).to_contain_text("Last heard")
            expect(offline).to_be_visible()
            watching.signal_group(signal.SIGCONT)
            expect(offline).to_be_hidden()
            watching.signal_group(signal.SIGKILL)
            expect(offline).to_be_visible()
            live.iterate().end("stalled")
            watching = ralph.start("watch", "--web")
            expect(opened.page.locator("#outcome strong")).to_have_text("Stalled")
            expect(offline).to_be_hidden()
    finally:
        watching.process.kill()
        watching.wait()


def test_another_server_on_the_same_port_is_not_sent_the_token(browser, live):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path} {self.headers}")
            self.send_response(200)
            self.end_headers()

    heard = []
    with browser.new_context() as context:
        page = context.new_page()
        with serving() as server:
            page.goto(server.url(live.run))
        with HTTPServer(("127.0.0.1", urlsplit(page.url).port), Other) as other:
            threading.Thread(target=other.serve_forever, daemon=True).start()
            expect(page.locator("#offline")).to_contain_text("Another server has this port")
            other.shutdown()
    assert heard
    assert server.token not in "".join(heard)


def test_what_the_agent_wrote_stays_text_on_every_served_page(browser, repo):
    run = hostile_run(repo).run
    with serving(print) as server:
        for path, scripts in (("", 1), ("../", 1), ("transcripts/0001-iteration-1", 0)):
            with tab(browser, server.url(run) + path, PHONE, bypass_csp=True) as opened:
                page = opened.page
                page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
                assert "<script>alert(1)</script>" in page.inner_text("main")
                assert page.locator("script, img, a[href^=http]").count() == scripts
                assert (page.evaluate("document.documentElement.scrollWidth"), opened.complaints) == (
                    PHONE[0],
                    [],
                )


def test_the_lanes_appear_and_move_through_the_queue(browser, live):
    with serving() as server, tab(browser, server.url(live.run)) as opened:
        run_with_lanes(live)
        expect(opened.page.locator("#lane-1")).to_contain_text("queue 1")
        expect(opened.page.locator("#lane-2 summary").first).to_be_visible()
        live.add(ev.Returned("It conflicts in app.py.", lane=1))
        expect(opened.page.locator("#lane-1")).to_contain_text("returned")
