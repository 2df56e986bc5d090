"""The kinds of value that settings and policies hold, read from flags, variables and TOML alike."""

import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from ralph_sandbox.config.document import ODD_SPACES
from ralph_sandbox.core.units import (
    format_cost,
    format_duration,
    format_size,
    parse_cost,
    parse_count,
    parse_duration,
    parse_size,
)
from ralph_sandbox.gateway.egress.rules import Rule


class Table(BaseModel):
    # Built on first use: most runs read few of these tables, and start-up time counts.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


@dataclass(frozen=True)
class Unit:
    """How one kind of number is read and shown. In an `Annotated` type, it validates the value."""

    kind: type
    metavar: str
    parse: Callable[[str], float]
    show: Callable[[Any], str] = lambda number: str(number or "no limit")
    zero: bool = False  # whether 0 is allowed

    def read(self, value: object) -> float:
        number = value if isinstance(value, float) else self.parse(str(value))
        if not math.isfinite(number) or number < 0 or (number == 0 and not self.zero):
            raise ValueError("it must be zero or more" if self.zero else "it must be more than zero")
        return number

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        return BeforeValidator(self.read).__get_pydantic_core_schema__(source, handler)


def unit_of(table: type[Table], name: str) -> Unit | None:
    """The unit in the type of a table's field, or None if that is not a number."""

    def search(parts: Iterable[object]) -> Unit | None:
        found = (part if isinstance(part, Unit) else search(get_args(part)) for part in parts)
        return next(filter(None, found), None)

    field = table.model_fields[name]
    return search((*field.metadata, field.annotation))


def show_value(table: type[Table], name: str, value: object) -> str:
    """A value of a table's field, as a user would write it."""
    if unit := unit_of(table, name):
        return unit.show(value)
    if isinstance(value, tuple):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def matching(pattern: str, kind: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {kind}")
        return text

    return AfterValidator(check)


def _listed(separator: str | None) -> BeforeValidator:
    """Accepts one value as a list of one, and a JSON list in a string, as a variable may hold."""

    def read(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if re.fullmatch(r'\s*\[\s*(".*"\s*)?\]\s*', value, re.DOTALL):
            try:
                return json.loads(value)
            except ValueError:
                return [value]  # a shell test, such as [ "$CI" = "1" ]
        return [part for part in re.split(separator, value.strip()) if part] if separator else [value]

    return BeforeValidator(read)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def _shell_command(text: str) -> str:
    # Pasted from a web page, `npm test` can be one word to the shell, and a check that never passes.
    if set(re.sub(r"([\"']).*?\1", "", text)) & ODD_SPACES:
        raise ValueError("it holds an invisible or non-breaking space; type it again")
    return text


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number; write it like 2 or 0.5") from None


def _restriction(glob: str) -> str:
    # Lists of restrictions add up across sources, so one source must not be able to undo another's.
    if glob.startswith("!") or "\n" in glob:
        raise ValueError(f"{glob!r} makes an exception, and this list takes none; name narrower paths")
    return "/" + glob[2:] if glob.startswith("./") else glob


def _host_rule(denial: bool) -> AfterValidator:
    return AfterValidator(lambda text: str(Rule.parse(text.strip(), denial=denial)))


def _exact_host(text: str) -> str:
    rule = Rule.parse(text.strip())
    if rule.wildcard:
        raise ValueError(f"{text!r} is a wildcard, and only an exact host may have a private address")
    return str(rule)


def hosts_as_keys(of_tables: bool) -> BeforeValidator:
    """Refuses the unquoted key git.example.com, which TOML reads as three tables, one inside the other."""

    def read(table: Any) -> Any:
        values = list(table.values()) if isinstance(table, dict) else []
        if of_tables:
            values = [inner for value in values if isinstance(value, dict) for inner in value.values()]
        if any(isinstance(value, dict) for value in values):
            raise ValueError('put the name of a host in quotes, as in "git.example.com"')
        return table

    return BeforeValidator(read)


ONE_OR_MORE = _listed(None)
COMMA_SEPARATED = _listed(r"\s*,\s*")

Duration = Annotated[float, Unit(float, "TIME", parse_duration, format_duration)]
DOLLARS = Unit(float, "USD", parse_cost, format_cost)
Cost = Annotated[float, DOLLARS]
Number = Annotated[float, Unit(float, "N", _number)]
Size = Annotated[int, Unit(int, "SIZE", parse_size, format_size)]
SizeOrZero = Annotated[int, Unit(int, "SIZE", parse_size, format_size, zero=True)]
Count = Annotated[int, Unit(int, "N", parse_count)]
CountOrZero = Annotated[int, Unit(int, "N", parse_count, zero=True)]
Text = Annotated[str, AfterValidator(_not_blank)]
Command = Annotated[Text, AfterValidator(_shell_command)]
Name = Annotated[str, matching(r"[A-Za-z0-9][\w.-]{0,62}", "a name of letters, digits, dots and dashes")]
ImageName = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_./:@-]*", "the name of an image")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]

Texts = Annotated[tuple[Text, ...], ONE_OR_MORE]
Commands = Annotated[tuple[Command, ...], ONE_OR_MORE]
Names = Annotated[tuple[Text, ...], COMMA_SEPARATED]
VariableNames = Annotated[tuple[VariableName, ...], COMMA_SEPARATED]
Restrictions = Annotated[tuple[Annotated[Text, AfterValidator(_restriction)], ...], ONE_OR_MORE]
Hosts = Annotated[tuple[Annotated[str, _host_rule(denial=False)], ...], COMMA_SEPARATED]
DeniedHost = Annotated[str, _host_rule(denial=True)]
DeniedHosts = Annotated[tuple[DeniedHost, ...], COMMA_SEPARATED]
ExactHosts = Annotated[tuple[Annotated[str, AfterValidator(_exact_host)], ...], COMMA_SEPARATED]
