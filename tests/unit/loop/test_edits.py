"""Which edits `resume` notices, what `--refresh` makes of them, and what `--from` names."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from ralph_sandbox.config import locations
from ralph_sandbox.config.load import load_config
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.launch.refresh import commit_edits
from ralph_sandbox.launch.resuming import ResumeRequest, plan_resume
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.files import write_json
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import commit_files, git, make_repo, write_files

FILES = {
    "ralph.toml": 'policy = "rules.toml"\nimage.dockerfile = "ci/Dockerfile"\nmax_stalls = 2\n',
    "rules.toml": 'extends = "base.toml"\n',
    "base.toml": 'network.deny = ["a.test"]\n',
    "ci/Dockerfile": "FROM scratch\nCOPY tools.txt /\n",
    "ci/tools.txt": "jq\n",
    "PROMPT.md": "Work on PRD.md.\n",
    "PRD.md": "- [ ] One\n- [ ] Two\n",
    ".gitignore": "*.local.json\n",
}


def trusting(question):
    return True


def spec_of(root, task=None, **flags):
    return build_spec(Repo(root), load_config(root, flags, trusting), task, root)


@dataclass
class StoppedRun:
    """A stored run whose branch has ticked its first task."""

    run: RunDir
    root: Path

    @classmethod
    def begin(cls, root, task=None, **flags):
        spec, run = spec_of(root, task, **flags), Store().create()
        write_json(run.spec_file, spec.dump())
        base, branch = git(root, "rev-parse", "HEAD"), f"ralph/{run.id}"
        git(root, "switch", "-qc", branch)
        commit = commit_files(root, {"PRD.md": "- [x] One\n- [ ] Two\n"})
        git(root, "switch", "-q", "main")
        with Recorder(run, ev.Started(run.id, str(root), spec.terms({}, {})), []) as recorder:
            recorder.record(ev.Seeded(base, base, branch))
            recorder.record(ev.Checkpointed(commit, branch, "1"))
        return cls(run, root)

    @property
    def branch(self):
        return f"ralph/{self.run.id}"

    def resume(self, refresh=False, **flags):
        return plan_resume(self.run, self.run.state(), ResumeRequest(flags, refresh=refresh), trusting)

    def refresh(self):
        found = self.resume(refresh=True)
        taken = commit_edits(found.spec, self.run.state(), found.edited)
        write_json(self.run.spec_file, found.spec.dump())
        opening = ev.Resumed(found.spec.terms({}, {}), refreshed=found.edited, user_files=taken.user_files)
        with Recorder(self.run, opening, []) as recorder:
            tip = git(self.root, "rev-parse", self.branch)
            recorder.record(ev.Checkpointed(tip, self.branch, "2", "resume", user_commit=tip))
        return taken

    def agent_writes(self, files):
        git(self.root, "switch", "-q", self.branch)
        commit_files(self.root, files)
        git(self.root, "switch", "-q", "main")

    def show(self, path):
        return git(self.root, "show", f"{self.branch}:{path}")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return make_repo(tmp_path / "repo", FILES)


@pytest.mark.parametrize("name", [*sorted(set(FILES) - {".gitignore"}), ".claude/settings.local.json"])
def test_each_file_that_shaped_the_run_is_named_once_it_is_edited(root, name):
    stopped = StoppedRun.begin(root)
    assert stopped.resume().edited == ()
    write_files(root, {name: FILES[name] + "# more\n" if name in FILES else "{}"})
    found = stopped.resume()
    assert found.edited == (name,)
    assert found.spec.warnings == (f"The run does not use your later edits to {name}. {ev.REFRESH_HINT}",)


def test_your_own_settings_count_and_other_files_and_line_ends_do_not(root):
    stopped = StoppedRun.begin(root)
    write_files(root, {"README.md": "", "ralph.toml": FILES["ralph.toml"].replace("\n", "\r\n")})
    write_files(locations.user_dir(), {"config.toml": "max_cost = 1"})
    assert stopped.resume().edited == (str(locations.user_file()),)


def test_a_run_of_the_first_release_compares_with_its_first_commit(root):
    stopped = StoppedRun.begin(root)
    stored = json.loads(stopped.run.spec_file.read_bytes())
    del stored["inputs"], stored["start"], stored["config"]["given"], stored["config"]["folder"]
    write_json(stopped.run.spec_file, stored)
    assert stopped.resume().edited == ()
    write_files(root, {"ralph.toml": "max_stalls = 1"})
    assert stopped.resume().edited == ("ralph.toml",)
    assert stopped.resume(refresh=True).spec.limits.max_stalls == 1


def test_a_refresh_keeps_the_flags_and_a_typed_prompt_and_drops_what_the_file_no_longer_says(root):
    stopped = StoppedRun.begin(root, "Typed words.", max_cost=3, tasks=str(root / "PRD.md"))
    write_files(root, {"ralph.toml": "max_cost = 7\nverify = 'make test'"})
    found = stopped.resume(refresh=True, max_tokens=9000)
    spec, limits = found.spec, found.spec.limits
    assert (limits.max_cost, limits.max_tokens, limits.max_stalls) == (3, 9000, 3)
    assert (spec.verify, spec.config.policy.describe()["names"]) == (("make test",), [])
    assert (spec.task.prompt, spec.task.source) == ("Typed words.", "the command line with PRD.md")
    assert not found.new_prompt


def test_done_marks_survive_every_refresh_and_ignored_files_stay_off_the_branch(root):
    stopped = StoppedRun.begin(root)
    write_files(root, {"PRD.md": "- [ ] Zero\n- [ ] One\n", ".claude/settings.local.json": "{}"})
    stopped.refresh()
    write_files(root, {"PRD.md": "- [ ] Zero\n- [ ] One\n- [ ] Three\n"})
    stopped.refresh()
    assert stopped.show("PRD.md") == "- [ ] Zero\n- [x] One\n- [ ] Three"
    assert git(root, "diff", "--name-only", "main", stopped.branch) == "PRD.md"
    assert stopped.resume().edited == ()


def test_a_refresh_keeps_what_the_agent_added_and_names_what_it_cannot_keep(root):
    stopped = StoppedRun.begin(root)
    stopped.agent_writes(
        {
            "PROMPT.md": "Work on PRD.md.\nA lesson.\n",
            "PRD.md": "- [x] One\n- [ ] Two\n- [ ] Found by the agent\n",
            "ci/tools.txt": "yq\n",
        }
    )
    edits = {
        "PROMPT.md": "# Title\nWork on PRD.md.\n",
        "PRD.md": "- [ ] Zero\n- [ ] One\n- [ ] Two\n- [ ] Mine\n",
    }
    write_files(root, {**edits, "ci/tools.txt": "fd\n"})
    tip = git(root, "rev-parse", stopped.branch)[:12]

    warnings = stopped.refresh().warnings

    assert stopped.show("PROMPT.md") == "# Title\nWork on PRD.md.\nA lesson."
    assert stopped.show("PRD.md") == "- [ ] Zero\n- [x] One\n- [ ] Two\n- [ ] Mine\n- [ ] Found by the agent"
    assert stopped.show("ci/tools.txt") == "fd"
    assert [warning.rpartition(" ")[2] for warning in warnings] == [f"{tip}:PRD.md", f"{tip}:ci/tools.txt"]


def test_a_json_list_keeps_the_runs_marks_and_notes_beside_a_new_story(root):
    def stories(*items):
        return {"prd.json": json.dumps({"userStories": list(items)}, indent=2) + "\n"}

    one, two, three = ({"id": name, "title": name, "notes": "", "passes": False} for name in "123")
    commit_files(root, stories(one, two))
    stopped = StoppedRun.begin(root, "prd.json")
    finished = {**one, "notes": "Learnt.", "passes": True}
    stopped.agent_writes(stories(finished, two))
    write_files(root, stories(one, two, three))
    assert stopped.refresh().warnings == ()
    assert json.loads(stopped.show("prd.json"))["userStories"] == [finished, two, three]


def test_your_list_replaces_one_that_the_agent_broke(root):
    story = '{"userStories": [{"id": "1", "title": "%s", "passes": false}]}'
    commit_files(root, {"prd.json": story % "Old"})
    stopped = StoppedRun.begin(root, "prd.json")
    stopped.agent_writes({"prd.json": "{broken"})
    write_files(root, {"prd.json": story % "New"})
    (warning,) = stopped.refresh().warnings
    assert ("broken" in warning, stopped.show("prd.json")) == (True, story % "New")


def test_the_agent_cannot_edit_the_policy_files_that_a_refresh_would_read(root):
    write_files(root, {"team.toml": ""})
    protected = spec_of(root, policy=str(root / "team.toml")).rules.protected_paths
    assert [path in protected for path in ("team.toml", "base.toml", "PROMPT.md")] == [True, True, False]


def test_a_deleted_file_is_named_as_deleted(root):
    stopped = StoppedRun.begin(root)
    (root / "PROMPT.md").unlink()
    with pytest.raises(UsageError, match=r"The run's prompt, .*PROMPT\.md, is gone"):
        stopped.resume(refresh=True)
    git(root, "checkout", "PROMPT.md")
    (root / "ralph.toml").unlink()
    assert stopped.resume(refresh=True).spec.warnings == (
        "ralph.toml is gone, so the run goes on without it.",
    )


def test_a_merged_list_is_no_edit_and_a_mark_taken_off_it_stays_off(root):
    stopped = StoppedRun.begin(root)
    git(root, "merge", "-q", stopped.branch)
    assert stopped.resume().edited == ()
    write_files(root, {"PRD.md": "- [ ] One\n- [ ] Two\n"})
    assert stopped.resume().edited == ("PRD.md",)
    stopped.refresh()
    assert stopped.show("PRD.md") == "- [ ] One\n- [ ] Two"


def test_a_done_task_that_the_edit_drops_is_named(root):
    stopped = StoppedRun.begin(root)
    write_files(root, {"PRD.md": "- [ ] Two\n"})
    (warning,) = stopped.refresh().warnings
    assert '"One"' in warning


def test_a_refresh_never_moves_a_branch_that_is_checked_out(root):
    stopped = StoppedRun.begin(root)
    git(root, "switch", "-q", stopped.branch)
    write_files(root, {"ralph.toml": "max_stalls = 1"})
    with pytest.raises(UsageError, match=r"is checked out, so your edits to ralph\.toml"):
        stopped.refresh()
    git(root, "commit", "-qam", "Mine")
    stopped.refresh()
    assert git(root, "log", "-1", "--format=%s", stopped.branch) == "Mine"


def test_a_refresh_cannot_hide_what_the_workspace_already_holds(root):
    stopped = StoppedRun.begin(root)
    write_files(root, {"base.toml": 'sandbox.hidden = ["ci/"]'})
    with pytest.raises(UsageError, match="cannot be hidden from a run that has begun"):
        stopped.refresh()


def test_from_names_a_run_by_either_end_of_its_id_or_by_its_branch_and_takes_its_list(root):
    stopped = StoppedRun.begin(root)
    for name in (stopped.run.id[-6:], stopped.run.id[:15], stopped.branch):
        spec = spec_of(root, from_=name)
        assert spec.start.commit == git(root, "rev-parse", stopped.branch)
        assert spec.start.origin_base == git(root, "rev-parse", "main")
        assert (spec.task.open_tasks, spec.warnings) == (1, ())


def test_from_replaces_only_the_warnings_about_the_list(root):
    commit_files(root, {"PRD.md": "- [x] One\n", "PROMPT_build.md": "Another prompt."})
    write_files(root, {"PRD.md": "- [ ] One\n## Remaining\nThe roof.\n"})
    about_list, about_prompt = spec_of(root, tasks="PRD.md").warnings
    assert "not counted" in about_list
    spec = spec_of(root, tasks="PRD.md", from_="HEAD")
    assert spec.task.open_tasks == 0
    assert spec.warnings[:2] == (
        f"Every required task in PRD.md is marked done in {spec.start.name}.",
        about_prompt,
    )
    assert about_list not in spec.warnings


def test_from_names_any_commit_and_says_what_it_leaves_behind(root):
    first = git(root, "rev-parse", "HEAD")
    git(root, "tag", "-am", "First", "v1")
    commit_files(root, {"later.txt": ""})
    write_files(root, {"draft.txt": "", "PROMPT.md": "Work on PRD.md, with care."})
    spec = spec_of(root, from_="v1")
    assert (spec.start.commit, spec.start.origin_base) == (first, None)
    assert spec.warnings == (f"This starts at v1 ({first[:7]}), without your own version of draft.txt.",)
    assert "with care" in spec.task.prompt


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"from_": "nowhere"}, "neither a commit nor a run"),
        ({"from_": "--all"}, "neither a commit nor a run"),
        ({"from_": "HEAD:PRD.md"}, "neither a commit nor a run"),
        ({"from_": "2"}, "could mean the work of run .* or 2 "),
        ({"from_": "main", "in_place": True}, "cannot start --from"),
    ],
)
def test_a_start_that_is_unclear_is_refused(root, flags, cause):
    StoppedRun.begin(root)
    git(root, "tag", "2")
    with pytest.raises(UsageError, match=cause):
        spec_of(root, **flags)


def test_a_run_follows_its_moved_repository_and_not_a_clone_that_lacks_its_work(root, tmp_path):
    git(tmp_path, "clone", "-q", str(root), "clone")
    run = StoppedRun.begin(root).run
    moved = root.rename(tmp_path / "moved")

    assert plan_resume(run, run.state(), ResumeRequest({}, place=moved), trusting).spec.repo.root == moved
    with pytest.raises(UsageError, match="--repo NEW-PLACE"):
        plan_resume(run, run.state(), ResumeRequest({}, place=tmp_path / "clone"), trusting)
