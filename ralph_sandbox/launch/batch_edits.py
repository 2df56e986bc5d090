"""What an edit of the batch file does to a job that has begun.

Its run takes new limits and added hosts, as from the flags of `resume`. Any other edit gets a warning.
"""

from dataclasses import fields

from ralph_sandbox.config.settings import SECRETS
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.launch.resuming import stored_spec
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.run_dir import RunDir

_HOST_LISTS = ("allow", "deny")
_REVISABLE = (*(limit.name for limit in fields(Limits)), *_HOST_LISTS)


def revised_settings(job: RunSpec) -> dict[str, object]:
    """The settings with which the job's run is resumed."""
    settings = job.config.settings
    revised = {name: getattr(settings, name) for name in _REVISABLE if name in job.config.explicit}
    if settings.notify:
        revised["notify"] = settings.notify
    # Always given, since an earlier release stored the job's share of the budget as its cap.
    return {**revised, "max_cost": job.limits.max_cost}


def edit_warnings(job: RunSpec, run: RunDir) -> tuple[str, ...]:
    """At most one warning, of all that the job asks for and its earlier run will not do."""
    try:
        stored = stored_spec(run, run.state(), {})
    except RalphError:  # resuming it reports that
        return ()
    given, kept = job.config.settings, stored.config.settings
    compared = (job.config.explicit | stored.config.explicit) - {
        *revised_settings(job),
        *_HOST_LISTS,
        *SECRETS,
    }
    edits = [
        *(["repo"] if job.repo.root != stored.repo.root else []),
        *(["task"] if _work(job) != _work(stored) else []),
        *(name.rstrip("_") for name in sorted(compared) if getattr(given, name) != getattr(kept, name)),
        *(
            f"the removal of {host} from {name}"
            for name in _HOST_LISTS
            for host in getattr(kept, name)
            if host not in getattr(given, name) and name in stored.config.explicit
        ),
    ]
    if not edits:
        return ()
    return (
        f"The job's run keeps what it began with, so the file has no effect on: {', '.join(edits)}. "
        "To start the job anew, rename it, or give --fresh for all jobs.",
    )


def _work(spec: RunSpec) -> tuple[str, str | None]:
    """The prompt and the list. Two lists can share a prompt, such as the repo's PROMPT.md."""
    return spec.task.prompt, spec.task.tasks_path
