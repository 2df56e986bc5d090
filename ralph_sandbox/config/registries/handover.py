"""Configures the sandbox's package managers and git to use the policy's hosts."""

from importlib.resources import files as package_files
from urllib.parse import urlsplit

from ralph_sandbox.config.policy import Key, Policy
from ralph_sandbox.config.registries.urls import can_forward
from ralph_sandbox.gateway.egress.rules import Rule
from ralph_sandbox.gateway.names import HOST_ALIAS, HTTPS_PORT, Target, bracketed
from ralph_sandbox.host.package_settings import npmrc_line
from ralph_sandbox.sandbox.environment import DOTFILES
from ralph_sandbox.sandbox.job import HOME, PROXY_PORT, LocalService

_APT_CONF = ".config/apt/apt.conf"
_APT_SOURCES = ".config/apt/sources.list"
_FORWARDER = ".config/ralph/forwarder.py"
_SSH_PORT = 22
# git cannot rewrite `git@HOST:path` for every host at once, so the `public` policy covers these.
_FORGES = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_UV_PYTHONS = Target("github.com", HTTPS_PORT)
# An install's audit is a POST. A read-only host would refuse it, and the run would report a write.
_NO_AUDITS = {"npm_config_audit": "false", "COMPOSER_NO_AUDIT": "1"}


def registry_variables(policy: Policy) -> dict[str, str]:
    indexes, extra = policy.values(Key.PIP_INDEX), policy.values(Key.PIP_EXTRA_INDEX)
    # pip ignores a plain-HTTP index unless it is told to trust it.
    plain = [parts.netloc for parts in map(urlsplit, (*indexes, *extra)) if parts.scheme == "http"]
    variables = {
        **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), "".join(indexes[-1:])),
        **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"), " ".join(extra)),
        "PIP_TRUSTED_HOST": " ".join(plain),
        # uv then names the Python that is missing, and not a download that was denied.
        "UV_PYTHON_DOWNLOADS": "manual" if indexes and not policy.rules().decide(_UV_PYTHONS).allowed else "",
        **(_NO_AUDITS if policy.inspects else {}),
        **_node_variables(policy),
    }
    return {name: value for name, value in variables.items() if value}


def registry_files(policy: Policy) -> dict[str, str]:
    """The tools' configuration files, by their path under HOME."""
    files = {}
    if lines := policy.values(Key.NPM_REGISTRY):
        files[".npmrc"] = "".join(npmrc_line(*line.split("=", 1)) for line in lines)
    if registry := _npm_registry(policy):
        files[".yarnrc"] = f'registry "{registry}"\n'
    if lines := policy.values(Key.APT_SOURCE):
        files[_APT_SOURCES] = "".join(f"{line}\n" for line in lines)
        files[_APT_CONF] = (
            f'{DOTFILES[_APT_CONF]}Dir::Etc::SourceList "{HOME}/{_APT_SOURCES}";\n'
            'Dir::Etc::SourceParts "-";\n'
        )
    if rewrites := _git_rewrites(policy):
        files[".gitconfig"] = DOTFILES[".gitconfig"] + rewrites
    if _mirror_ports(policy):
        files[_FORWARDER] = package_files(__package__).joinpath("forwarder.py").read_text()
    return files


def registry_services(policy: Policy) -> tuple[LocalService, ...]:
    """One forwarder for each port of a mirror on this machine's loopback."""
    forward = f"exec /usr/bin/python3 -I {HOME}/{_FORWARDER}"
    return tuple(
        LocalService(f"mirror-{port}", f"{forward} {port} {HOST_ALIAS} {PROXY_PORT}", port=port)
        for port in _mirror_ports(policy)
    )


def _mirror_ports(policy: Policy) -> list[int]:
    npm = (line.split("=", 1)[1] for line in policy.values(Key.NPM_REGISTRY))
    if not any(map(can_forward, (*npm, *policy.values(Key.PIP_INDEX), *policy.values(Key.PIP_EXTRA_INDEX)))):
        return []
    # These include the port that an index keeps its files on.
    rules = (Rule.parse(entry.value) for entry in policy.entries if entry.key is Key.ALLOW and entry.learnt)
    ports = {rule.port for rule in rules if rule.host == HOST_ALIAS and rule.port}
    return sorted(port for port in ports if can_forward(f"http://localhost:{port}"))


def _node_variables(policy: Policy) -> dict[str, str]:
    """Variables for the Node tools that do not take their registry from .npmrc."""
    registry = _npm_registry(policy)
    if not registry:
        return {}
    parts = urlsplit(registry)
    return {
        "COREPACK_NPM_REGISTRY": registry,
        "YARN_NPM_REGISTRY_SERVER": registry,
        "YARN_UNSAFE_HTTP_WHITELIST": (parts.hostname or "") if parts.scheme == "http" else "",
        # docker/steps/yarn-registry.cjs reads these two.
        "RALPH_NPM_REGISTRY": "" if policy.public else registry,
        "RALPH_ALLOWED_HOSTS": " ".join(policy.values(Key.ALLOW)),
    }


def _npm_registry(policy: Policy) -> str:
    return (
        dict(line.split("=", 1) for line in policy.values(Key.NPM_REGISTRY)).get("registry", "").rstrip("/")
    )


def _git_rewrites(policy: Policy) -> str:
    """git settings that use HTTPS for each host allowed by name, since ssh cannot leave a sandbox."""
    named = [entry.value for entry in policy.entries if entry.key is Key.ALLOW and not entry.learnt]
    ports: dict[str, int] = {}
    for rule in map(Rule.parse, (*named, *(_FORGES if policy.public else ()))):
        if not rule.wildcard and rule.port != _SSH_PORT and ports.get(rule.host) != HTTPS_PORT:
            ports[rule.host] = rule.port or HTTPS_PORT
    lines = []
    for name, port in ports.items():
        host = bracketed(name)
        lines.append(f'[url "https://{Target(name, port).authority(HTTPS_PORT)}/"]\n')
        forms = (f"git@{host}:", f"ssh://git@{host}/", f"git+ssh://git@{host}/", f"git://{host}/")
        lines += (f"insteadOf = {form}\n" for form in forms)
    return "".join(lines)
