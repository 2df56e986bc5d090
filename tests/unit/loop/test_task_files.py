import pytest

from ralph_sandbox.run.task_files import given_files

FILES = {
    ".ralph/PROMPT.md", ".ralph/fix_plan.md", ".ralph/specs/a.md", "specs/a.md", "specs/b.md",
    "docs/TODO.md", "docs/old.md", "src/a.py",
}  # fmt: skip


@pytest.mark.parametrize(
    ("named", "prompt", "deleted", "restored"),
    [
        (".ralph/PROMPT.md", "", ".ralph/ src/", ".ralph/"),
        (".ralph/PROMPT.md", "", ".ralph/specs/", ""),
        (".ralph/PROMPT.md", "Study specs/*.", "specs/", "specs/"),
        (".ralph/PROMPT.md", "Study specs/*.", "specs/a.md", ""),
        (".ralph/PROMPT.md", "Study .ralph/specs/.", "specs/", ""),
        ("docs/TODO.md", "", "docs/", "docs/TODO.md"),
    ],
)
def test_only_what_the_run_works_from_comes_back(named, prompt, deleted, restored):
    gone, back = (
        {path for path in FILES if path.startswith(tuple(each.split()))} for each in (deleted, restored)
    )
    assert given_files(gone, FILES - gone, [named], prompt, "") == sorted(back)
