"""Checks the settings of the test reports, the holdout and the reviewer, and reads their files."""

import posixpath
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.config.settings import flag_of
from ralph_sandbox.config.sources import from_repo
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.launch.holdout import read_holdout, require_out_of_sight
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks import files
from ralph_sandbox.workspace.rules import Globs

# A setting, and the one without which it would do nothing.
_NEEDS = {
    "allow_lost_tests": "junit",
    "review_agent": "review",
    "review_model": "review",
    "review_prompt": "review",
    "review_rounds": "review",
}


def with_evidence(spec: RunSpec, given: Collection[str]) -> RunSpec:
    """Returns the spec with the holdout's files and the reviewer's prompt.

    `given` names the settings that were just given. Their files are read, and the others stay as stored.
    """
    settings = spec.config.settings
    if spec.task.mode != "build":
        return spec
    if "verify" in given:
        spec = _without_unwritten_reports(spec)
    _require_partners(spec, given)
    if spec.junit:
        _require_only_reports_match(spec)
    if "holdout" in given or not (spec.holdout and settings.holdout):
        spec = replace(spec, holdout=read_holdout(spec) if settings.holdout else b"")
    else:
        require_out_of_sight(spec)  # the policy may be new
    if settings.review and ("review_prompt" in given or not spec.review_prompt):
        spec = replace(spec, review_prompt=_review_prompt(spec) if settings.review_prompt else "")
    return spec


def _without_unwritten_reports(spec: RunSpec) -> RunSpec:
    """Drops the reports that ralph.toml's checks write, if other checks take their place and do not."""
    config, settings = spec.config, spec.config.settings
    if not settings.junit or "junit" in config.explicit:
        return spec
    in_file, now = " ".join(from_repo(spec.repo.root / config.folder).settings.verify), " ".join(spec.verify)
    names = {path: posixpath.basename(path) for path in settings.junit}
    unwritten = [path for path, name in names.items() if name in in_file and name not in now]
    if not unwritten:
        return spec
    kept = tuple(path for path in settings.junit if path not in unwritten)
    spec = replace(spec, config=replace(config, settings=settings.model_copy(update={"junit": kept})))
    return spec.with_warnings(
        f"The checks that write {list_paths(unwritten)} are replaced, so lost tests are not looked for. "
        "To keep that, have the new checks write a report, and name it with --junit."
    )


def _require_partners(spec: RunSpec, given: Collection[str]) -> None:
    settings = spec.config.settings
    for name, needed in _NEEDS.items():
        # From a file, it may be meant for the runs that switch the other on.
        is_new = name in given and name in spec.config.explicit
        if is_new and not getattr(settings, needed):
            raise UsageError(f"{flag_of(name)} does nothing without {flag_of(needed)}.", "Add that too.")
    if bool(settings.holdout) != bool(settings.holdout_verify):
        raise UsageError(
            "--holdout and --holdout-verify go together.",
            "Give both, as in --holdout ../hidden --holdout-verify 'pytest tests/hidden'.",
        )
    for name in ("junit", "holdout"):
        if getattr(settings, name) and not spec.verify:
            raise UsageError(
                f"{flag_of(name)} needs a check.", "Give the command that runs the tests as --verify."
            )


def _require_only_reports_match(spec: RunSpec) -> None:
    reports = Globs(spec.rules.reports)
    if "any.xml" in reports and "any/any.xml" in reports:
        raise UsageError(
            "--junit matches every XML file, so none that the agent adds would be committed.",
            "Name the report, or a folder that holds only reports.",
        )
    if paths := [path for path in spec.repo.git.fields("ls-files", "-z") if path in reports]:
        raise UsageError(
            f"--junit matches {list_paths(paths)} in the repository, yet reports are never committed.",
            "Narrow the path. If that is an old report, remove it with `git rm`.",
        )


def _review_prompt(spec: RunSpec) -> str:
    path = Path(spec.config.settings.review_prompt or "")
    if not path.is_file():
        raise files.missing(path.name, path.parent, "Give --review-prompt the path of a file.")
    name = files.inside(spec.repo.root, path)
    if name and name in spec.rules.hidden_paths:
        raise UsageError(
            f"{name} is hidden by the policy, yet it would go to the model.", "Name another file."
        )
    data = files.read(path, path.name)
    if not data.strip():
        raise UsageError(f"--review-prompt {path.name} is empty.", "Write what the reviewer should look for.")
    return files.prompt_text(data, path.name)
