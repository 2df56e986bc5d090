import subprocess

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.workspace.rules import Globs, PathRules, literal_glob
from tests.support.repos import make_repo

PATHS = [
    "a.py", "tests/a.py", "tests/deep/b.py", "src/tests/c.py", "tests.py", "x/y/z.lock", "docs/ü 1.md",
    "#note", "two\nlines/a.py", "specs/a.md", "specs/api/b.md",
]  # fmt: skip


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("globs"), {}, commit=False)


@pytest.mark.parametrize(
    "globs",
    [
        ["tests/"], ["/tests"], ["tests/*"], ["tests/**"], ["tests/*.py"], ["**/tests/**"], ["*.py"],
        ["*"], ["**"], ["x/**/*.lock"], ["docs/ü [0-9].md"], ["*.py", "!a.py"], ["!a.py", "*.py"],
        ["/specs/**/*.md"], [r"\#note"],
    ],
)  # fmt: skip
def test_globs_match_as_in_gitignore(repo, globs):
    (repo / ".gitignore").write_text("\n".join(globs))
    command = ["git", "-c", "core.excludesFile=", "check-ignore", "-z", "--stdin"]
    ignored = subprocess.run(command, cwd=repo, input="\0".join(PATHS), capture_output=True, text=True).stdout
    assert [path for path in PATHS if path in Globs(globs)] == ignored.split("\0")[:-1] != []


def test_a_folder_glob_covers_a_link_of_that_name_in_any_case():
    rules = PathRules(protect=("./tests/",))
    assert all(
        path in rules.protected_paths for path in ("tests", "Tests/a.py", "RALPH.TOML", "a/ralph.toml")
    )
    assert not any(path in rules.protected_paths for path in ("src/tests/a.py", "src/my-ralph.toml"))


@pytest.mark.parametrize("path", ["a b/[x]*.txt", "#x", "!x", "back\\slash", "end "])
def test_a_literal_glob_matches_only_its_path(path):
    glob = Globs([literal_glob(path)])
    assert [other in glob for other in (path, "a b/x.txt", f"sub/{path}")] == [True, False, False]


@pytest.mark.parametrize("glob", ["", " ", "/", "!", "../x", "a\nb", "a\\"])
def test_what_is_no_glob_is_refused(glob):
    with pytest.raises(UsageError, match="is not a glob"):
        Globs([glob])


def test_secrets_are_known_by_name_but_their_templates_are_not():
    names = [".env", "api/.env.local", "TLS.PEM", ".aws/config", ".env.example", "environment.py", "keys.py"]
    assert [name for name in names if name in PathRules().secret_paths] == names[:4]
