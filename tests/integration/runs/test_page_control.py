"""A real run, driven from `watch --web --control` in a real browser."""

from playwright.sync_api import expect

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say, Tokens
from tests.support.browser import PHONE, chromium, tab
from tests.support.waiting import eventually

expect.set_options(timeout=120_000)


def test_the_page_steers_raises_a_limit_pauses_resumes_and_cancels(ralph, script):
    def conversation(prompt, number):
        if number == 1:  # its first reply passes the old cap, and comes only once the page has raised that
            eventually(
                lambda: ralph.events(ev.LimitsRaised) and ralph.run.state().request, "the raise and the pause"
            )
            return [Bash("touch first", usage=Tokens(input=300_000)), Bash("touch second"), Say("Not yet.")]
        return [Bash(f"touch file-{number}; sleep {600 if number > 2 else 0}"), Say("Not yet.")]

    model = script(conversation)
    assert ralph("run", "Work until done.", "--max-cost", 0.5, "--max-iterations", 2, "--detach").code == 0
    watching = ralph.start("watch", "--web", "--control")
    url = eventually(lambda: watching.stdout.strip(), "the address")
    with chromium() as browser, tab(browser, url, PHONE, color_scheme="dark") as opened:
        page = opened.page

        def press(name):
            page.get_by_role("button", name=name).click()

        for note, button in (("Use tabs.", "Keep for every"), ("Never mind.", "Send to the next")):
            page.fill("textarea", note)
            press(button)
            expect(page.locator("#notes")).to_contain_text(note)
        page.locator("#notes form", has_text="Never mind.").get_by_role("button").click()
        expect(page.locator("#notes")).not_to_contain_text("Never mind.")
        page.fill("[name=max_cost]", "$20")
        press("Raise the limits")
        expect(page.locator("#limits")).to_contain_text("of $20.00")
        press("Pause after")
        expect(page.locator("#outcome strong")).to_have_text("Paused")
        assert (ralph.run.state().last.end.ending, ralph.run.state().last.files) == ("finished", 2)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE[0]

        press("Resume")
        expect(page.locator("#outcome strong")).to_have_text("Out of iterations")
        expect(page.locator("[name=max_iterations]")).to_have_value("4")
        press("Resume with these limits")
        expect(page.locator("#feed")).to_contain_text("touch file-3")
        press("Cancel now")
        assert ralph.run.state().request is None
        press("Press again")
        expect(page.locator("#outcome strong")).to_have_text("Cancelled")
        assert opened.complaints == []

    limits = ralph.run.state().terms.limits
    assert (limits.max_cost, limits.max_iterations) == (20, 4)
    later = model.prompts[1:]
    assert {("Use tabs." in prompt, "Never mind." in prompt) for prompt in later} == {(True, False)}
