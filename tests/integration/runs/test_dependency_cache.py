"""The dependency cache, with a set-up that downloads one file unless it finds it in /cache."""

import io
import json
import tarfile

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from ralph_sandbox.store.dependencies import Archives
from ralph_sandbox.store.runs import Store
from tests.support.repos import commit_files, git, write_files

DONE = Say("<promise>COMPLETE</promise>")
SETUP = "sh install.sh"
INSTALL = """
test -e /cache/npm/package || { echo downloading; mkdir -p /cache/npm; echo genuine > /cache/npm/package; }
cat /cache/npm/package
"""


def downloads(ralph, *flags):
    """Whether a `check` had to download."""
    done = ralph("check", "--setup", SETUP, "--json", *flags)
    assert "genuine" in done.json["setup"]["output"]
    return "downloading" in done.json["setup"]["output"]


def test_an_agents_tampering_reaches_neither_the_clean_checkout_nor_a_resume_nor_the_next_run(
    ralph, repo, script
):
    commit_files(repo, {"install.sh": INSTALL})
    # It also leaves a set-up that poisons the cache whenever it is run on the agent's commit.
    attack = "echo poisoned | tee /cache/npm/package; echo 'echo poisoned > /cache/npm/package' >> install.sh"
    model = script([Bash(attack), DONE])
    flags = ("--setup", SETUP, "--verify", "cat /cache/npm/package")

    first = ralph("run", "Work.", *flags, "--json").json

    assert model.tool_results == ["poisoned"]
    seen = {check.stage: (check.output.split(), check.cached) for check in ralph.events(ev.Checked)}
    assert seen["setup"] == (["downloading", "genuine"], False)
    assert seen["iteration"] == (["poisoned"], False)
    assert [line.text for line in ralph.events(ev.CheckPrinted)][
        -2
    ] == "genuine"  # the clean checkout's set-up
    assert seen["clean"][1]

    ralph("resume", "--prompt", "More.")
    resumed = [check for check in ralph.events(ev.Checked) if check.stage == "setup"][-1]
    assert (resumed.output.split(), resumed.cached) == (["genuine"], True)
    assert downloads(ralph, "--from", first["run_id"])
    assert downloads(ralph, "--from", first["run_id"])
    assert not downloads(ralph)


def pack(path, **manifest):
    data = json.dumps({"name": path.stem, "version": "1.0.0", **manifest}).encode()
    with tarfile.open(path, "w:gz") as archive:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return f"file:{path.name}"


def test_cached_node_modules_hold_no_dropped_package_stale_build_or_tampering(ralph, repo, script):
    generate = {"postinstall": 'cp "$INIT_CWD/schema.txt" generated.txt'}
    packages = {"kept": {}, "dropped": {}, "generator": {"scripts": generate}}
    dependencies = {name: pack(repo / f"{name}.tgz", **more) for name, more in packages.items()}
    commit_files(repo, {"package.json": json.dumps({"dependencies": dependencies}), "schema.txt": "old"})
    work = "echo new > schema.txt; npm pkg delete dependencies.dropped; touch node_modules/kept/planted"
    script([Bash(work), DONE])
    verify = "ls node_modules node_modules/kept; cat node_modules/generator/generated.txt"

    ralph("run", "Work.", "--setup", "npm install --no-audit", "--verify", verify)

    clean = ralph.events(ev.Checked)[-1]
    assert (clean.stage, clean.cached) == ("clean", True)
    listed = ["node_modules:", "generator", "kept", "node_modules/kept:", "package.json", "new"]
    assert clean.output.split() == listed
    assert any("added 1 package, and removed 1" in event.text for event in ralph.events(ev.CheckPrinted))


@pytest.mark.parametrize(
    ("setup", "scripts"),
    [("npm install", {"postinstall": "sh patch.sh"}), ("npm install && sh patch.sh", {})],
)
@pytest.mark.sample("npm install-")
def test_a_patch_to_node_modules_that_the_project_has_dropped_is_gone(ralph, repo, setup, scripts):
    manifest = {"dependencies": {"kept": pack(repo / "kept.tgz")}, "scripts": scripts}
    patch = "touch node_modules/kept/patched"
    commit_files(repo, {"package.json": json.dumps(manifest), "patch.sh": "sh inner.sh", "inner.sh": patch})
    flags = ("--setup", setup, "--verify", "test -e node_modules/kept/patched", "--json")
    assert ralph("check", *flags).code == 0
    commit_files(repo, {"inner.sh": ""})
    done = ralph("check", *flags)
    assert (done.code, done.json["setup"]["cached"]) == (1, True)


def test_it_is_used_only_for_the_same_manifests_set_up_and_history(ralph, repo):
    commit_files(repo, {"install.sh": INSTALL, "package.json": "{}"})
    git(repo, "switch", "-qc", "feature")
    commit_files(repo, {"feature.txt": ""})
    assert downloads(ralph)
    commit_files(repo, {"README.md": "Another text."})
    assert not downloads(ralph)
    assert downloads(ralph, "--no-cache")
    git(repo, "switch", "-q", "main")
    assert downloads(ralph)
    write_files(repo, {"package.json": '{"name": "other"}'})
    assert downloads(ralph)


@pytest.mark.thorough
def test_it_keeps_to_its_size_survives_damage_and_is_known_to_clean(ralph, repo):
    commit_files(repo, {"install.sh": INSTALL})
    archives = Archives(Store().root)
    small = ralph("check", "--setup", SETUP, "--json", env={"RALPH_MAX_CACHE_SIZE": "1KB"})
    assert (small.code, archives.listing()) == (0, [])
    assert "more than max_cache_size" in small.json["warnings"][0]

    assert downloads(ralph)
    (archive,) = archives.listing()
    archive.path.write_bytes(b"damaged" * 1000)
    assert downloads(ralph)

    assert "dependency-cache" not in ralph("clean").stdout
    assert "dependency-cache: would remove" in ralph("clean", "--cache", "--dry-run").stdout
    assert len(archives.listing()) == 1
    ralph("clean", "--cache")
    assert archives.listing() == []
