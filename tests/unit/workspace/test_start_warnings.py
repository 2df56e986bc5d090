from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import find_uncommitted
from ralph_sandbox.workspace.start_warnings import start_warnings
from tests.support.repos import make_repo, write_files


def test_ignored_specs_beside_the_task_list_are_named_unless_they_are_included(tmp_path):
    root = make_repo(tmp_path, {".gitignore": ".ralph/\n"})
    write_files(root, {".ralph/fix_plan.md": "", ".ralph/specs/api.md": "", ".ralph/specs/ui.md": ""})
    repo, rules = Repo.open(root), PathRules(always=(".ralph/fix_plan.md",))

    warnings = list(
        start_warnings(repo, rules, repo.head(), find_uncommitted(repo, rules), [".ralph/specs/ui.md"])
    )

    assert [text.partition(". ")[0] for text in warnings] == [
        "Specs kept out, as git ignores them: .ralph/specs/api.md"
    ]
