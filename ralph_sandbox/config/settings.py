"""Declares every setting, once. Durations are seconds, sizes bytes and costs US dollars.

To add a setting:

1. Declare it in `Settings`. Its type gives its unit, and its group says which commands have its flag. It is
   then a flag, a key in every file, a RALPH_* variable and a keyword of the API, and is stored with the run.
2. Read it as `spec.config.settings.NAME`. A limit is different: declare it with `_limit`, add a field of the
   same name to `Limits` in core/terms.py, and read `state.terms.limits`, which has the ceiling applied.
3. Type `make docs`, which writes its row in docs/settings.md. A test fails until you do.
"""

import ipaddress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ralph_sandbox.config.credentials import CREDENTIAL_VARIABLES, is_web_url
from ralph_sandbox.config.declaration import Group, Setting, Trust, setting
from ralph_sandbox.config.tables import (
    AgentSettings,
    ImageSettings,
    KubernetesSettings,
    Logins,
    OwnClaudeSettings,
    ServiceSettings,
)
from ralph_sandbox.config.values import (
    Command,
    Commands,
    Cost,
    Count,
    CountOrZero,
    DeniedHosts,
    Duration,
    Hosts,
    ImageName,
    Name,
    Names,
    Restrictions,
    Size,
    SizeOrZero,
    Table,
    Text,
    Texts,
    VariableName,
    matching,
    show_value,
)
from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.units import GIB
from ralph_sandbox.gateway.names import parse_host
from ralph_sandbox.images.recipe import DEFAULT_BASE
from ralph_sandbox.sandbox.environment import PROXY_VARIABLES
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT as DEFAULT_HEARTBEAT_TIMEOUT

MINUTE, HOUR = 60.0, 3600.0
MODEL_NAME = r"\w[\w.:/@\[\]-]*"


def _proxy_url(text: str) -> str:
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    if is_web_url(url):
        return url
    # The value is not repeated: it may hold a password.
    raise ValueError("it must be an http or https URL, like http://proxy.example.com:3128")


def _plain_variable(name: str) -> str:
    if name in Settings.model_fields and name not in PROXY_VARIABLES:
        raise ValueError("it is a setting, and not a variable; move the line above the first [table]")
    if name in (*CREDENTIAL_VARIABLES, "ANTHROPIC_BASE_URL"):
        raise ValueError("the model's key and address stay outside the sandbox; export it in your own shell")
    if name in PROXY_VARIABLES:
        raise ValueError(
            "a sandbox's proxy is always the gateway; the setting `proxy` gives that one its own"
        )
    if name in ("HOME", "PATH"):
        raise ValueError(
            f"the sandbox sets it; change it in the command itself, as in `{name}=... make test`"
        )
    return name


def _variable_value(value: object) -> object:
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character")
    # A float is left to be refused, since TOML has already turned 3.10 into 3.1.
    return str(value).lower() if isinstance(value, int) else value


_PlainVariables = dict[
    Annotated[VariableName, AfterValidator(_plain_variable)], Annotated[str, BeforeValidator(_variable_value)]
]
_ModelName = Annotated[str, matching(MODEL_NAME, "the name of a model")]
_Author = Annotated[
    str, matching(r"me|\w[^<>\x00-\x1f]* <[^<>\s\x00-\x1f]+>", "`me`, or written as Name <email>")
]
_Prices = dict[str, dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]]
_Address = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]


def _limit(default: float | None, help: str, **details: Any) -> Any:
    return setting(default, help, Group.LIMITS, Trust.TO_RAISE, **details)


def _users_own(default: object, help: str, **details: Any) -> Any:
    """Declares a setting that has no flag, and that not even a trusted repository may give."""
    return setting(default, help, Group.NO_FLAG, Trust.NEVER, **details)


# The formatter would give each argument a line of its own, and this reads better as a table.
# fmt: off
class Settings(Table):
    # A prompt or a task list enters the sandbox even if git ignores it, so `prompt = ".env"` would leak that
    # file. A `token.txt` would pass for a prompt, but would not parse as a list.
    prompt: Text | None = setting(
        None, "The prompt file, when no TASK is given.", Group.NO_FLAG,
        default_text="PROMPT.md, or the layout found", free_suffixes=(".md",))
    tasks: Text | None = setting(
        None, "A task list: prd.json, or markdown with checkboxes.", Group.TASK,
        metavar="FILE", default_text="the layout found", free_suffixes=(".md", ".txt", ".json"))
    from_: Text | None = setting(  # users write `from`, which is a keyword in Python
        None, "Start at this commit, or at another run's work.", Group.TASK, Trust.NEVER,
        metavar="REF|RUN", default_text="your working tree", more="running.md#starting-somewhere-else")
    task_ids: Texts = setting(
        (), "Work only on this task of the list: its id, or words of its title.", Group.TASK, Trust.FREE,
        flag="--task", metavar="ID", more="parallel.md#only-some-tasks")
    keep_context: bool = setting(False, "Carry one conversation through the run.", Group.TASK, Trust.FREE)
    in_place: bool = setting(
        False, "Mount your working tree itself. Weaker: see docs/security.md.", Group.TASK, Trust.NEVER)

    branch: Text | None = setting(
        None, "A new branch for the work; {id} stands for the run's id.", Group.TASK,
        metavar="NAME", default_text="ralph/RUN")
    author: _Author | None = setting(
        None, "The author of the run's commits: 'Name <email>', or `me` for git's own setting.",
        Group.TASK, Trust.NEVER, metavar="WHO", default_text="ralph-sandbox")

    completion_promise: Text | None = setting(
        None, "What the agent says when done.", Group.CHECKS, Trust.FREE,
        metavar="TEXT", default_text="the prompt's tag, or COMPLETE")
    verify: Commands = setting(
        (), "A check that must pass before the work counts as done.", Group.CHECKS, Trust.FREE,
        metavar="CMD", common=True)
    protect: Restrictions = setting(
        (), "Paths whose changes are undone.", Group.CHECKS, Trust.FREE,
        metavar="GLOB", default_text="ralph.toml", adds_up=True, common=True)
    scope: Restrictions = setting(
        (), "Only these paths may change; other changes are undone.", Group.CHECKS, Trust.FREE,
        metavar="GLOB", default_text="the whole repo")
    artifacts: Texts = setting(
        (), "Files that the checks write, to copy to the run's directory.", Group.CHECKS, Trust.FREE,
        metavar="GLOB", more="record.md#artifacts")

    junit: Texts = setting(
        (), "JUnit XML that the checks write. No test may fail or be lost.", Group.EVIDENCE, Trust.FREE,
        metavar="PATH", more="verification.md#tests-as-evidence")
    allow_lost_tests: Texts = setting(
        (), "Tests that may be renamed, removed or skipped; '*' is all.", Group.EVIDENCE, Trust.FREE,
        metavar="PATTERN", adds_up=True)
    allow_red_build: bool = setting(
        False, "Let a task stay done although a check broke.", Group.EVIDENCE, Trust.FREE,
        more="verification.md#no-task-is-done-on-a-red-build", negatable=True)
    holdout: Text | None = setting(
        None, "Files for the clean checkout only. The agent never sees them.", Group.EVIDENCE, Trust.NEVER,
        metavar="DIR", more="verification.md#checks-that-the-agent-never-sees")
    holdout_verify: Commands = setting(
        (), "A check that must pass with the holdout's files, and no network.", Group.EVIDENCE, Trust.NEVER,
        metavar="CMD")
    review: bool = setting(
        False, "Have a fresh agent judge each done task and the final claim.", Group.EVIDENCE, Trust.FREE,
        more="verification.md#an-independent-reviewer", negatable=True, common=True)
    review_model: _ModelName | None = setting(
        None, "The reviewer's model.", Group.EVIDENCE, Trust.FREE, metavar="ID", default_text="the agent's")
    review_prompt: Text | None = setting(
        None, "Your own instructions for the reviewer.", Group.EVIDENCE,
        metavar="FILE", default_text="the built-in ones", free_suffixes=(".md",))
    review_rounds: Count = setting(
        3, "Park a task once the reviewer has refused it this often.", Group.EVIDENCE, Trust.FREE)

    setup: Command | None = setting(
        None, "Installs dependencies in the sandbox, before iteration 1 and on the clean checkout.",
        Group.SETUP, Trust.FREE, metavar="CMD", common=True)
    no_cache: bool = setting(
        False, "Neither use nor fill the dependency cache.", Group.SETUP, Trust.FREE,
        more="projects.md#the-dependency-cache")
    verify_timeout: Duration = setting(
        30 * MINUTE, "The time allowed for a check, the set-up, or one command of the agent's.",
        Group.SETUP, Trust.TO_RAISE, ceiling=True, more="agents.md#long-commands")

    # `Config.limits` works out the defaults of these two, from the task list and the credential.
    max_iterations: CountOrZero | None = _limit(
        None, "Stop after this many iterations; 0 is no cap.",
        when_unset=10, default_text="{}, or twice the open tasks", ceiling=True, common=True)
    max_cost: Cost | None = _limit(
        None, "Stop once this much is spent, even in mid-iteration.",
        when_unset=25.0, default_text="{}; none with a subscription token", ceiling=True, common=True)
    max_tokens: Count | None = _limit(
        None, "Stop after this many tokens, cached ones included.", ceiling=True)
    max_time: Duration = _limit(
        8 * HOUR, "Stop after this long, such as 30m or 1h30m.", ceiling=True, common=True)
    iteration_timeout: Duration = _limit(HOUR, "End an iteration that takes this long.", ceiling=True)
    idle_timeout: Duration = _limit(15 * MINUTE, "End an iteration whose agent is silent for this long.")
    max_stalls: CountOrZero = _limit(
        3, "Stop after this many iterations in a row that change nothing new; 0 is no cap.")
    max_context: Count | None = _limit(
        None, "End an iteration at this context size, and start a fresh one.", metavar="TOKENS")
    max_calls_per_hour: Count | None = _limit(None, "Hold model calls back to this rate.", ceiling=True)
    max_workspace_size: Size = _limit(
        20 * GIB, "Stop when the workspace and its caches grow past this.", ceiling=True)
    min_free_space: SizeOrZero = setting(
        GIB, "Stop when the disk has less than this left.", Group.LIMITS, Trust.TO_LOWER)
    allow_overage: bool = setting(False, "Let a subscription spend paid overage.", Group.LIMITS)

    parallel: Count = setting(
        1, "Work on up to N tasks of the list at once, each in a lane.", Group.LANES, Trust.TO_RAISE,
        ceiling=True, more="parallel.md", common=True)

    policy: Names = setting(
        ("strict",), "What the sandbox may reach: a preset, such as npm, or a file.", Group.POLICY,
        Trust.AS_POLICY, metavar="NAME|FILE", default_text="{}, the model only",
        more="policies.md", common=True)
    allow: Hosts = setting(
        (), "Let the sandbox reach HOST[:PORT].", Group.POLICY, Trust.AS_POLICY,
        metavar="HOST", adds_up=True, common=True)
    deny: DeniedHosts = setting(
        (), "Refuse HOST[:PORT], whatever allows it.", Group.POLICY, Trust.FREE, metavar="HOST", adds_up=True)
    read_only: bool = setting(
        False, "Allowed hosts serve downloads and git fetches, and take no upload.", Group.POLICY, Trust.FREE,
        more="read-only.md", negatable=True)
    registry_logins: bool = setting(
        False, "Use your npm's and pip's logins, which stay outside the sandbox.", Group.POLICY,
        Trust.NEVER, more="read-only.md#the-logins-of-npm-and-pip", negatable=True)

    model: _ModelName | None = setting(
        None, "The model that the agent asks for.", Group.MODEL, Trust.FREE,
        metavar="ID", default_text="the agent's own", more="#claude-codes-own-settings", common=True)
    effort: Name | None = setting(
        None, "The model's effort level.", Group.MODEL, Trust.FREE,
        metavar="LEVEL", default_text="the agent's own")
    notify: Texts = setting(
        (), "An Apprise URL to notify of the end and of long waits.", Group.MODEL, Trust.NEVER,
        metavar="URL", secret=True)

    pr: bool = setting(
        False, "At the end, push the branch and open a draft pull request.", Group.PUBLISH, Trust.NEVER,
        more="pull-requests.md")
    publish_uncommitted: bool = setting(
        False, "Let that push hold the files that you had not committed.", Group.PUBLISH, Trust.NEVER)

    agent: Name = setting(
        "claude", "claude, codex, opencode, or one of your [agents].", Group.AGENT, metavar="NAME")
    review_agent: Name | None = setting(
        None, "Another agent as the reviewer, such as codex.", Group.AGENT,
        metavar="NAME", default_text="the same one", more="verification.md#an-independent-reviewer")
    include: Texts = setting(
        (), "Bring in ignored files, which are never committed.", Group.AGENT, metavar="GLOB")
    repo_hooks: bool = setting(False, "Run the repo's Claude Code hooks, inside the sandbox.", Group.AGENT)
    repo_mcp: bool = setting(False, "Start the repo's MCP servers, inside the sandbox.", Group.AGENT)
    engine: Literal["docker", "kubernetes"] = setting(
        "docker", "Where the containers run.", Group.AGENT, Trust.NEVER,
        metavar="docker|kubernetes", more="kubernetes.md")

    env: _PlainVariables = setting(
        {}, "Plain variables for every sandbox.", Group.NO_FLAG, Trust.FREE, more="#variables")
    image: ImageSettings = setting(
        ImageSettings(), "The sandbox's base, packages and toolchains.", Group.NO_FLAG,
        more="images.md#a-projects-toolchain")
    services: dict[Name, ServiceSettings] = setting(
        {}, "Servers that run in each sandbox.", Group.NO_FLAG, Trust.FREE, more="#services")

    base_image: ImageName | None = _users_own(  # the gateway, which holds the key, is built on it
        None, "Under the gateway, and the sandbox too unless [image] says otherwise. "
        "`bootstrap` builds one from your apt mirror.", default_text=DEFAULT_BASE)
    heartbeat_timeout: Annotated[Duration, Field(ge=5, le=3600)] = _users_own(
        DEFAULT_HEARTBEAT_TIMEOUT, "How long the containers and the controller wait for a sign of life from "
        "each other. From 5s to 1h.", more="overnight.md#when-something-stops-answering")
    kubernetes: KubernetesSettings = _users_own(
        KubernetesSettings(), "The namespace, registry and network mode.", more="kubernetes.md#settings")
    max_cache_size: Size = _users_own(10 * GIB, "For the dependency cache of all projects together.")
    claude: OwnClaudeSettings = _users_own(
        OwnClaudeSettings(), "`load`, `mcp_servers` and `skip` choose copies of your own Claude Code files; "
        "`ignore` names settings of it to leave out.", more="agents.md#your-own-claude")
    agents: dict[Name, AgentSettings] = _users_own(
        {}, "Commands to use as agents.", more="agents.md#your-own-agent")
    logins: Logins = _users_own({}, "Logins that the gateway adds, by host.", more="read-only.md#logins")
    prices: _Prices = _users_own({}, "Prices of models, beside the built-in ones.", more="#prices")
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = _users_own(
        None, "A proxy for the gateway to go through.", default_text="HTTPS_PROXY", secret=True)
    no_proxy: Names = _users_own((), "Hosts to reach without that proxy.", default_text="NO_PROXY")
    extra_ca: Text | None = _users_own(None, "A PEM file of authorities to trust beside the system's.")
    add_hosts: dict[Annotated[str, AfterValidator(parse_host)], _Address] = _users_own(
        {}, 'Names for the gateway to resolve: `{ "git.corp.example" = "10.0.0.5" }`.')

    @property
    def agents_in_use(self) -> tuple[str, ...]:
        """The names of the builder and, if the work is reviewed by another agent, of that one."""
        reviewer = self.review_agent if self.review else None
        return tuple(dict.fromkeys((self.agent, reviewer or self.agent)))

    @property
    def cluster(self) -> ClusterSpec | None:
        """The cluster to run on. None for Docker."""
        if self.engine != "kubernetes":
            return None
        return ClusterSpec(**self.kubernetes.model_dump(), heartbeat_timeout=self.heartbeat_timeout)

    @model_validator(mode="before")
    @classmethod
    def _rename_from(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {"from_" if name == "from" else name: value for name, value in values.items()}
# fmt: on


SETTINGS: dict[str, Setting] = {
    name: next(item for item in field.metadata if isinstance(item, Setting))
    for name, field in Settings.model_fields.items()
}
SECRETS = {name for name, declared in SETTINGS.items() if declared.secret}


def flag_of(name: str) -> str:
    declared = SETTINGS.get(name)
    return (declared and declared.flag) or "--" + name.rstrip("_").replace("_", "-")


def describe_default(name: str) -> str:
    """The default as the help and the manual give it. Empty for a setting that is off or empty by default."""
    declared = SETTINGS[name]
    value = declared.when_unset or declared.default
    shown = show_value(Settings, name, value) if value and not isinstance(value, Table) else ""
    return declared.default_text.format(shown)
