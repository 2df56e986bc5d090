"""What a run was asked to do, and its limits. The journal stores these, so the rules in events.py apply."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Limits:
    """The caps in force, named as their settings are. Times are in seconds. None means no cap."""

    max_iterations: int | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None
    max_stalls: int | None = None
    max_context: int | None = None
    max_calls_per_hour: int | None = None
    iteration_timeout: float | None = None
    idle_timeout: float | None = None
    verify_timeout: float | None = None


@dataclass(frozen=True)
class Terms:
    """What a run was asked to do and under which rules, as the journal records it at each start or resume."""

    title: str
    promise: str
    limits: Limits
    source: str = ""  # where the prompt and the task list came from
    mode: Literal["build", "plan", "spec"] = "build"
    verify: tuple[str, ...] = ()
    setup: str | None = None
    protect: tuple[str, ...] = ()
    tasks_path: str | None = None
    agent: str = "claude"
    model: str | None = None
    in_place: bool = False
    keep_context: bool = False
    subscription: bool = False  # dollars are then an estimate
    metered: bool = True
    policy_headline: str = ""
    policy: dict[str, Any] = field(default_factory=dict)
    images: dict[str, str] = field(default_factory=dict)  # role: digest
    versions: dict[str, str] = field(default_factory=dict)
    folder: str = ""  # where the agent and the commands run, from the repo's root
    scope: tuple[str, ...] = ()  # if set, changes to any other path are put back
    start: str = ""  # what `--from` named, in words
    promise_source: str = ""  # where the phrase came from; empty where a list alone ends the run
    model_source: str = ""  # in words; empty where the `model` setting names it
    model_host: str = ""  # where the gateway sends the model calls
    ceilings: dict[str, float] = field(default_factory=dict)  # the machine-wide policy's, by limit
    issue: str = ""  # the URL of the issue that the task was read from
    branch: str = ""  # the `branch` setting
    junit: tuple[str, ...] = ()  # globs of the test reports, from the repo's root
    allow_lost_tests: tuple[str, ...] = ()
    allow_red_build: bool = False
    holdout: str = ""  # a hash of its files
    holdout_verify: tuple[str, ...] = ()
    review_rounds: int = 0  # 0: there is no reviewer
    review_model: str | None = None
    review_agent: str | None = None  # None if it is `agent`
    review_prompt: str = ""  # a hash of the user's own
    services: dict[str, str] = field(default_factory=dict)  # by API, other than Anthropic's: where it is
    parallel: int = 1  # lanes at once
    only_tasks: tuple[str, ...] = ()  # the ids of the tasks to work on, if not all
    in_lane: bool = False  # this run is a lane of another

    @property
    def reviewer(self) -> str:
        """The reviewer's model or agent, as the views name it."""
        if self.review_agent:
            return " ".join(filter(None, (self.review_agent, self.review_model)))
        return self.review_model or self.model or self.agent
