"""Checks a model's name against the policy's `models` and `denied_models`. No I/O."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .pricing import plain_name

MODEL_ID = re.compile(r"[!-~]{1,256}")
_DATE = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")


def is_allowed(model: str, allowed: Sequence[str], denied: Sequence[str]) -> bool:
    """Whether the gateway serves a call to this model under a policy that allows no server tools."""
    needs_more = searches_web(model) or names_preset(model)
    return bool(MODEL_ID.fullmatch(model)) and not needs_more and not refusal(model, allowed, denied)


def refusal(model: str, allowed: Sequence[str], denied: Sequence[str]) -> str | None:
    """Returns why the lists of globs refuse the model, if they do. An empty `allowed` allows every model."""
    # A variant such as `:nitro` is the same model.
    if _matches(model, denied) or _matches(model.partition(":")[0], denied):
        return f"The policy denies the model {model}. Choose another with --model."
    if allowed and not _matches(model, allowed):
        return f"The policy does not allow the model {model}. Choose with --model: {', '.join(allowed)}."
    return None


def searches_web(model: str) -> bool:
    """Whether the name has OpenRouter's `:online` suffix."""
    return "online" in model.lower().split(":")[1:]


def names_preset(model: str) -> bool:
    """Whether the name refers to an OpenRouter preset, which can choose other models and tools."""
    return "@preset/" in model.lower()


def _matches(model: str, globs: Sequence[str]) -> bool:
    # A plain name has no dots, so it would not match a rule such as gpt-5.5.
    names = (model.lower(), _DATE.sub("", model.lower()), plain_name(model))
    return any(fnmatchcase(name, glob.lower()) for name in names for glob in globs)
