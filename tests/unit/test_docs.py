"""The manual's links lead somewhere, and the tests that it cites as proof exist."""

import re
from pathlib import Path

import pytest

from tests.support.shortcuts import HONEST, SHORTCUTS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_a_heading_or_the_test_that_it_names(page):
    for label, path, anchor in re.findall(r"\[([^]]*)]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
        if label.startswith("`test_"):
            assert f"def {label.strip('`')}(" in target.read_text(), label


def test_the_counts_of_stopped_shortcuts_are_those_of_the_table():
    text = " ".join(next(page for page in PAGES if page.name == "security.md").read_text().split())

    def count(cases, *layers):
        return sum(any(map(case.is_caught_by, layers)) for case in cases)

    rows = {
        "Nothing else": (),
        "`--junit`": ("junit",),
        "`--holdout`": ("holdout",),
        "Both": ("junit", "holdout"),
    }
    for name, layers in rows.items():
        cells = (f"{count(cases, 'checks', *layers)} of {len(cases)}" for cases in (SHORTCUTS, HONEST))
        assert f"| {name} | {' | '.join(cells)} |" in text
    flagged = count(SHORTCUTS, "flagged"), count(HONEST, "flagged")
    assert 'turns {} into "Yes, but", and it does the same to {} honest'.format(*flagged) in text


def test_make_test_runs_every_test_that_backs_a_security_promise():
    page = ROOT / "docs" / "security.md"
    for name, path in re.findall(r"\[`(test_\w+)`]\(([^)]+)\)", page.read_text()):
        decorators = (page.parent / path).read_text().partition(f"def {name}(")[0].rpartition("\n\n\n")[2]
        assert "mark.thorough" not in decorators, name
