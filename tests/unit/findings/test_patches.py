import os

import pytest

from ralph_sandbox.findings.changes import Span
from ralph_sandbox.findings.patches import LARGEST_CHANGE, LINE_WIDTH, LINES_PER_FILE, DiffLine, read_patch
from ralph_sandbox.workspace.repo import Repo
from tests.support.journals import TOKEN
from tests.support.repos import commit_files, git, make_repo

NAMES = ["with space.txt", 'quo"te\\.txt', "new\nline.txt", "é.txt", os.fsdecode(b"\xe9\t.txt"), "*.txt"]


@pytest.fixture(scope="module")
def span(tmp_path_factory):
    repo = make_repo(tmp_path_factory.mktemp("repo"), {"app.py": "a\n-- b\nc\n", "link": "file\n"})
    base = git(repo, "rev-parse", "HEAD")
    (repo / "link").unlink()
    (repo / "link").symlink_to("app.py")
    files = {
        "app.py": f"a\n++ B\ndiff --git a/x b/x\nc\n{TOKEN}\n",
        "a-lock.json": "x\n" * (LARGEST_CHANGE + 1),
        "long.txt": "x\n" * (LINES_PER_FILE + 1),
        "wide.txt": "x" * (LINE_WIDTH - 20) + f" {TOKEN} " + "y" * 5000,
        **{f"z/{name}": "named\n" for name in NAMES},
    }
    return Span(Repo(repo), base, commit_files(repo, files))


@pytest.fixture(scope="module")
def files(span):
    return {file.change.path: file for file in read_patch(span, 2000).files}


def test_lines_are_numbered_and_none_is_taken_for_a_header(files):
    assert files["app.py"].lines[1:] == (
        DiffLine("context", "a", 1),
        DiffLine("removed", "-- b", 2),
        DiffLine("added", "++ B", 2),
        DiffLine("added", "diff --git a/x b/x", 3),
        DiffLine("context", "c", 4),
        DiffLine("added", "[likely secret]", 5),
    )


def test_every_odd_name_gets_its_own_lines(files):
    odd = [file for path, file in files.items() if path.startswith("z/")]
    assert [(file.lines[-1].text, file.cut) for file in odd] == [("named", False)] * len(NAMES)


def test_a_file_that_became_a_link_shows_both(files):
    lines = [(line.kind, line.text) for line in files["link"].lines if line.kind != "note"]
    assert lines == [("removed", "file"), ("added", "app.py")]


def test_large_files_are_cut_and_say_so(files):
    assert (len(files["long.txt"].lines), files["long.txt"].cut) == (LINES_PER_FILE, True)
    assert (files["a-lock.json"].lines, files["a-lock.json"].cut) == ((), True)
    assert not files["app.py"].cut


def test_a_wide_line_is_masked_before_it_is_cut(files):
    text = files["wide.txt"].lines[1].text
    assert "[likely secret]" in text
    assert text.endswith(" more]")


def test_past_its_budget_a_patch_still_lists_and_counts_every_file(span, files):
    patch = read_patch(span, 10)
    assert sum(len(file.lines) for file in patch.files) == 10
    assert [file.change for file in patch.files] == [file.change for file in files.values()]
    assert patch.files[-1].cut
    assert patch.added == sum(file.change.added for file in patch.files)
