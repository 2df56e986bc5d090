"""The templates of the pages, their style and script, and the policy that lets nothing else load."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ralph_sandbox.core import units
from ralph_sandbox.core.suite import suite_lists
from ralph_sandbox.core.text import counted, one_line
from ralph_sandbox.findings.attention import heading
from ralph_sandbox.views.check_results import STAGES, commands_of, suite_counts
from ralph_sandbox.views.steps import NO_TRANSCRIPT
from ralph_sandbox.views.wording import rollback_text
from ralph_sandbox.views.words import clock_time, moment

TEMPLATES = Path(__file__).parent / "templates"


def template(name: str) -> Template:
    return _environment().get_template(name)


def content_policy(served: bool) -> str:
    """The Content-Security-Policy, under which markup that escaped the templates loads and runs nothing."""
    policy = f"default-src 'none'; style-src {_digest('report.css')}; base-uri 'none'; form-action 'none'"
    script = f"; script-src {_digest('live.js')}; connect-src 'self'" if served else ""
    return f"{policy}; img-src data:{script}"


@cache
def _asset(name: str) -> Markup:
    return Markup((TEMPLATES / name).read_text(encoding="utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


def _key(text: str) -> str:
    """An id for the element that shows a path or a note. It stays the same wherever the element moves."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"asset": _asset, "content_policy": content_policy, "NO_TRANSCRIPT": NO_TRANSCRIPT}
    environment.filters |= {
        "cost": units.format_cost,
        "short": units.format_count,
        "duration": units.format_duration,
        "size": units.format_size,
        "clock": clock_time,
        "commands": commands_of,
        "counted": counted,
        "moment": moment,
        "rollback": rollback_text,
        "stage": STAGES.get,
        "suite_counts": suite_counts,
        "suite_lists": suite_lists,
        "heading": heading,
        "key": _key,
        "one_line": one_line,
    }
    return environment
