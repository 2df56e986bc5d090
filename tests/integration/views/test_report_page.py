"""The report in a real browser."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.views.report.write import write_report
from tests.support.browser import DESKTOP, PHONE, serving, tab
from tests.support.journals import HOSTILE, Journal, hostile_run, long_run
from tests.support.repos import make_repo

OPEN_ALL = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
CLIPPED = """[...document.querySelectorAll('td, .badge, .figures')]
    .filter(cell => cell.getBoundingClientRect().right > cell.closest('.card').getBoundingClientRect().right)
    .map(cell => cell.textContent)"""
expect.set_options(timeout=60_000)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": "old line\n"})


@pytest.fixture
def finished(repo):
    journal = Journal(repo).tasks("Parse", "Print").begin("1")
    journal.add(
        ev.NetworkDecided("mirror.test", 443, True, "allowed"),
        ev.Transferred("mirror.test", 443, 2048, 3 << 20),
    )
    journal.finish({"app.py": "new line\n", ".envrc": "x" * 300}, "The parser works.")
    journal.check(False, "FAILED test_print").iterate().tasks("Parse", "Print", done=2)
    return journal.check(True).check(True, stage="clean").end()


def stored(journal):
    write_report(journal.run)
    return journal.run.report.as_uri()


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_answers_the_four_questions(browser, finished, size):
    with tab(browser, stored(finished), size) as opened:
        page = opened.page
        answers = {"#outcome": "Completed", "#verified": "Yes", "#cost": "$0.50", "#attention li": ".envrc"}
        for selector, text in answers.items():
            assert text in page.inner_text(selector)
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        page.evaluate(OPEN_ALL)
        assert page.evaluate("document.documentElement.scrollWidth") == size[0]
        assert page.evaluate(CLIPPED) == []
        assert (opened.requests, opened.complaints) == ([page.url], [])


def test_a_bar_leads_to_its_iteration_and_the_rest_is_there_for_an_auditor(browser, finished):
    with tab(browser, stored(finished)) as opened:
        page = opened.page
        expect(page.get_by_text("The parser works.")).to_be_hidden()
        page.locator(".chart rect").first.click()
        expect(page.get_by_text("The parser works.")).to_be_visible()
        assert "new line" in page.locator("#row-1 .added").all_inner_texts()
        page.click("#check-1-iteration > summary")
        expect(page.get_by_text("FAILED test_print")).to_be_visible()
        assert page.locator("#network td").all_inner_texts() == ["mirror.test:443", "1", "", "2 kB", "3 MB"]
        for fact in ("sha256:" + "5a" * 32, "2.1.0", "resources.memory", finished.commit, "max_cost $25.00"):
            assert fact in page.inner_text("#audit")


def test_it_follows_the_reader_s_colour_scheme(browser, finished):
    def brightness(page, part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return int(colour.removeprefix("rgb(").split(",")[0])

    with tab(browser, stored(finished), color_scheme="light") as opened:
        assert brightness(opened.page, "color") < 64 < 192 < brightness(opened.page, "backgroundColor")
        opened.page.emulate_media(color_scheme="dark")
        assert brightness(opened.page, "backgroundColor") < 64 < 192 < brightness(opened.page, "color")


def test_what_the_agent_wrote_stays_text_even_without_the_content_policy(browser, repo):
    journal = hostile_run(repo).add(ev.Faulted(HOSTILE))
    with tab(browser, stored(journal), PHONE, bypass_csp=True) as opened:
        page = opened.page
        page.evaluate(OPEN_ALL)
        assert page.locator("script, img, a[href^=http]").count() == 0
        for section in (
            "header",
            "#attention",
            "#activity",
            "#iterations",
            "#tasks",
            "#changes",
            "#network",
            "#notes",
            ".steps",
        ):
            assert "<script>alert(1)</script>" in page.inner_text(section), section
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]
        assert (opened.requests, opened.complaints) == ([page.url], [])


def test_markup_that_got_in_all_the_same_could_not_run(browser, finished):
    url, file = stored(finished), finished.run.report
    file.write_text(file.read_text().replace("<main>", "<main><script>document.title = 'ran'</script>"))
    with tab(browser, url) as opened:
        assert opened.page.title() == "Completed: Add a parser"
        assert "Content Security Policy" in opened.complaints[0]


def test_a_thousand_iterations_and_a_huge_diff_make_a_small_folded_page(browser, repo):
    files = {f"src/{number}.py": f"value = {number}\n" * 600 for number in range(400)}
    journal = long_run(repo, 999).iterate(files).end("max_iterations")
    with tab(browser, stored(journal)) as opened:
        page = opened.page
        assert journal.run.report.stat().st_size < 2 << 20
        assert page.locator(".iteration").count() == 1000
        assert page.locator("details[open]").count() == 0
        assert "400 files changed +240,000" in page.inner_text("#flags")
        assert "100 more files" in page.inner_text("#changes")


def test_the_served_page_follows_the_run_and_keeps_what_is_open(browser, repo):
    journal = Journal(repo).iterate({"app.py": "new line\n"}, "The first is done.").begin()
    with journal.run.lock(), serving() as server, tab(browser, server.url(journal.run)) as opened:
        page = opened.page
        assert "Running" in page.inner_text("#outcome")
        page.click("#row-1 > summary")
        journal.finish({".envrc": ""}, HOSTILE).end("stalled")
        expect(page.locator("#outcome strong")).to_have_text("Stalled")
        expect(page.locator("#attention code").first).to_have_text(".envrc")
        expect(page.locator("#iteration-1 blockquote")).to_be_visible()
        assert {urlsplit(url).netloc for url in opened.requests} == {f"127.0.0.1:{server.port}"}
        assert opened.complaints == []
        journal.run.journal.unlink()
        expect(page.locator("#offline")).to_be_visible()


def test_a_tool_call_and_each_check_can_be_opened(browser, repo):
    call = (
        TranscriptEntry("tool", "command: make", "Bash make", "1"),
        TranscriptEntry("result", "No rule.", call="1", failed=True, exit_code=2),
    )
    outputs = {"ruff": "All clean.", "pytest": "The first error.\n" + "noise\n" * 9000 + "The end."}
    journal = (
        Journal(repo)
        .talk(TranscriptEntry("prompt", "Do it."), *call)
        .finish()
        .checks(outputs, ok=False)
        .end("stalled")
    )
    with tab(browser, stored(journal)) as opened:
        page = opened.page
        for text in ("Done for now.", "The conversation", "exit 2", "Check: ruff", "Check: pytest"):
            page.locator("#iterations summary", has_text=text).first.click()
        for text in ("No rule.", "All clean.", "The first error.", "The end."):
            expect(page.locator("#iterations").get_by_text(text)).to_be_visible()
    with serving() as server, tab(browser, server.url(journal.run)) as opened:
        page = opened.page
        page.get_by_role("link", name="> Bash make").click()
        expect(page.get_by_text("No rule.")).to_be_visible()
        page.go_back()
        page.get_by_role("link", name="Check: pytest").click()
        assert page.inner_text("main").count("noise") == 9000
        assert opened.complaints == []
