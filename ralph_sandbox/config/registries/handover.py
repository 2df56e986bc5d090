"""Tells the sandbox's package managers which registries to use."""

from urllib.parse import urlsplit

from ralph_sandbox.config.policy import Key, Policy
from ralph_sandbox.engines.package_settings import npmrc_line
from ralph_sandbox.sandbox.environment import DOTFILES
from ralph_sandbox.sandbox.job import HOME

_APT_CONF = ".config/apt/apt.conf"
_APT_SOURCES = ".config/apt/sources.list"


def registry_variables(policy: Policy) -> dict[str, str]:
    indexes, extra = policy.values(Key.PIP_INDEX), policy.values(Key.PIP_EXTRA_INDEX)
    # pip ignores a plain-HTTP index unless it is told to trust it.
    plain = [parts.netloc for parts in map(urlsplit, (*indexes, *extra)) if parts.scheme == "http"]
    variables = {
        **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), "".join(indexes[-1:])),
        **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"), " ".join(extra)),
        "PIP_TRUSTED_HOST": " ".join(plain),
        # These do not take their registry from .npmrc.
        **dict.fromkeys(("YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"), _npm_registry(policy)),
    }
    return {name: value for name, value in variables.items() if value}


def registry_files(policy: Policy) -> dict[str, str]:
    """By their path under HOME."""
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
    return files


def _npm_registry(policy: Policy) -> str:
    return (
        dict(line.split("=", 1) for line in policy.values(Key.NPM_REGISTRY)).get("registry", "").rstrip("/")
    )
