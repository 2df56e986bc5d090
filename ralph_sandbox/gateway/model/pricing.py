"""Computes what a call costs. No I/O.

Code execution time, discounts, provisioned throughput and Foundry's data zones are not priced.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields

US_ONLY_FACTOR = 1.1
REGIONAL_FACTOR = 1.1  # for a cloud's endpoint that keeps a call in one region or geography
GOVCLOUD_FACTOR = 1.2

_PROVIDER_PREFIX = re.compile(r"^.*[./](?=claude-)")
_VERSION_SUFFIX = re.compile(
    r"(-0)?([-@]\d{8}|-\d{4}-\d\d-\d\d|-latest|@default|@latest)?(-v\d+:\d+)?(\[1m\])?$"
)
# Only after a Claude model's own number: in other names, such as deepseek-v3, it tells models apart.
_CLOUD_REVISION = re.compile(r"^(claude-.*\d)-v\d+(?=(\[1m\])?$)")


@dataclass(frozen=True)
class TokenCounts:
    """The counts for one call. `input` leaves out what was read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0
    fast: bool = False
    us_only: bool = False
    model: str = ""  # set if this part of the call was served by a model of its own

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.cache_write_1h


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens of each kind."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float = 0.01  # dollars each
    fast_factor: float = 2
    # A prompt of more than `long_above` tokens makes the whole call dearer.
    long_above: float = 0
    long_input_factor: float = 1
    long_output_factor: float = 1

    def cost(self, tokens: TokenCounts) -> float:
        prompt = (
            tokens.input * self.input
            + tokens.cache_read * self.cache_read
            + tokens.cache_write * self.cache_write
            + tokens.cache_write_1h * self.cache_write_1h
        )
        output = tokens.output * self.output
        if tokens.prompt > self.long_above:
            prompt, output = prompt * self.long_input_factor, output * self.long_output_factor
        factor = (self.fast_factor if tokens.fast else 1) * (US_ONLY_FACTOR if tokens.us_only else 1)
        return (prompt + output) * factor / 1e6 + tokens.web_searches * self.web_search


PRICE_FIELDS = tuple(field.name for field in fields(Price))


def plain_name(model: str) -> str:
    """Returns a model's id without a cloud's prefix, a date or a version, which do not change its price."""
    name = _CLOUD_REVISION.sub(r"\1", _PROVIDER_PREFIX.sub("", model.lower()))
    return _VERSION_SUFFIX.sub("", name.replace(".", "-"), count=1)


class Prices:
    def __init__(self, table: Mapping[str, Mapping[str, float]]) -> None:
        if not table:
            raise ValueError("there are no prices, so spend could not be counted")
        listed = {model.lower(): Price(**price) for model, price in table.items()}
        # A name as it is listed comes first, since a dated snapshot can have a price of its own.
        self._table = {plain_name(model): price for model, price in listed.items()} | listed

    def knows(self, model: str) -> bool:
        return plain_name(model) in self._table

    def cost(self, model: str, tokens: TokenCounts) -> float:
        """Returns the cost in dollars. An unknown model costs what the dearest known one would."""
        if price := self._table.get(model.lower()) or self._table.get(plain_name(model)):
            return price.cost(tokens)
        return max(price.cost(tokens) for price in self._table.values())
