"""A batch file: a night's jobs, each with its own repository, task and settings, under one budget."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ralph_sandbox.config import locations, sources
from ralph_sandbox.config.document import Document, Location, read_toml
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.config.sources import Source
from ralph_sandbox.config.values import Cost, Count, Table, Text
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.interaction import Confirm
from ralph_sandbox.core.text import one_line

MAX_NAME = 63
_GIT_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")


def _job_name(text: str) -> str:
    """Checks a job's name, and normalises it so that it is the same however an editor encodes accents."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if not name or name != one_line(name, MAX_NAME):
        raise ValueError(f"{text[:80]!r} is not a name of 1 to {MAX_NAME} printable characters")
    return name


class _JobTable(Settings):
    name: Annotated[str, AfterValidator(_job_name)]
    repo: Text = "."
    task: Text | None = None


class _BatchFile(Table):
    max_cost: Cost | None = None
    parallel: Count | None = None
    defaults: Settings | None = None
    job: Annotated[tuple[_JobTable, ...], Field(min_length=1)]


@dataclass(frozen=True)
class _Part(Document):
    """One table of the batch file as a document of its own. Errors still give the file's line numbers."""

    at: Location = ()

    def where(self, location: Location) -> str:
        return super().where([*self.at, *location])


@dataclass(frozen=True)
class BatchJob:
    name: str
    repo: Path
    task: str | None  # as TASK on the command line, typed in the batch file's folder
    sources: tuple[Source, ...] = field(repr=False)
    url: str | None = None  # where `repo` is cloned from, and the job's branch is pushed to

    def config(self, ask: Confirm | None = None) -> Config:
        return load_config(locations.project_folder(self.repo), {}, ask, job=self.sources)


@dataclass(frozen=True)
class Batch:
    path: Path
    jobs: tuple[BatchJob, ...]
    max_cost: float | None  # for all the jobs together
    parallel: int | None


def load_batch(path: Path, clones: Path = Path()) -> Batch:
    """Reads the file. A repo that is given as a URL gets a folder in `clones`."""
    document = read_toml(path, str(path))
    if document is None:
        raise UsageError(f"There is no batch file {path}.", "Check the path.")
    file = document.parse(_BatchFile)
    folder = path.resolve().parent

    def source(values: Mapping[str, Any], *at: str | int) -> Source:
        own = {key: value for key, value in values.items() if key not in ("name", "repo", "task")}
        return sources.from_document(_Part(document.name, own, document.text, at), folder)

    defaults = source(document.values.get("defaults", {}), "defaults")
    jobs: dict[str, BatchJob] = {}
    for index, job in enumerate(file.job):
        if job.name in jobs:
            raise UsageError(
                f"{document.where(['job', index, 'name'])}: another job is named {job.name}.",
                "Rename one: a batch that is started again knows its jobs by name.",
            )
        repo, url = locations.resolve(folder, job.repo), None
        if _GIT_URL.match(job.repo.strip()) and not repo.is_dir():
            url = job.repo.strip()
            if re.match(r"(https?://[^/]*|[^/]*://[^/:]*:[^/]*)@", url):
                raise UsageError(
                    f"{document.where(['job', index, 'repo'])}: the URL holds a login.",
                    "It would be stored. Give it to git with a credential helper, or use an SSH key.",
                )
            name = re.sub(r"[^\w.-]", "-", re.split(r"[/:]", url.rstrip("/"))[-1].removesuffix(".git"))
            key = hashlib.sha256(bytes(path.absolute()) + url.encode()).hexdigest()[:12]
            repo = clones.resolve() / f"{name}-{key}"
        elif not repo.is_dir():
            raise UsageError(
                f"{document.where(['job', index, 'repo'])}: there is no folder {repo}.",
                "A relative path starts at the batch file's folder. A git URL begins with https:// or git@.",
            )
        own = source(document.values["job"][index], "job", index)
        jobs[job.name] = BatchJob(job.name, repo, job.task, (own, defaults), url)
    return Batch(path.resolve(), tuple(jobs.values()), file.max_cost, file.parallel)
