"""The price table that the gateway meters with: genai-prices, then our corrections, then the user's."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.text import closest
from ralph_sandbox.gateway.model.pricing import PRICE_FIELDS, Price, plain_name
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.store.files import read_json, write_json

PriceTable = dict[str, dict[str, float]]

# Models that genai-prices 0.4 lacks, at the prices that Claude Code uses.
OVERRIDES: PriceTable = {
    "claude-opus-5-6": {"input": 4, "output": 20, "cache_read": 0.2, "cache_write": 5, "cache_write_1h": 8},
    "claude-sonnet-5-6": {
        "input": 2,
        "output": 10,
        "cache_read": 0.1,
        "cache_write": 2.5,
        "cache_write_1h": 4,
    },
}

# genai-prices has no prices for OpenAI's fast tier. It costs twice the standard one, but for this model.
_OPENAI_OVERRIDES: PriceTable = {"gpt-5.5": {"fast_factor": 2.5}}

# Where no cache price is given: Anthropic's usual multiples of the input price.
_CACHE_FACTORS = {"cache_read": 0.1, "cache_write": 1.25, "cache_write_1h": 2}
_PUBLISHED_FIELDS = ("input", "output", *_CACHE_FACTORS)


def price_table(user_prices: Mapping[str, Mapping[str, float]], api: Api = "anthropic") -> PriceTable:
    """Returns the prices of the models that this API serves, and of those that the user adds.

    The user may change any price of a known model. A new one needs `input` and `output`.
    """
    vendor, other = ("openai", "anthropic") if api == "openai" else ("anthropic", "openai")
    table = _known(vendor)
    for model, price in user_prices.items():
        name = model.lower() if model.lower() in table else plain_name(model)
        stands_alone = name in table or {"input", "output"} <= price.keys()
        if not stands_alone and (listed := _known(other).get(name)):
            _completed(model, {**listed, **price})  # it changes the other vendor's table, so is only checked
        else:
            table[name] = _completed(model, {**table.get(name, {}), **price})
    return table


def _known(vendor: str) -> PriceTable:
    table = _published(vendor)
    for model, price in (_OPENAI_OVERRIDES if vendor == "openai" else OVERRIDES).items():
        name = plain_name(model)
        table[name] = _completed(model, table.get(name, {}) | price)
    return table


def _completed(model: str, price: dict[str, float]) -> dict[str, float]:
    for field in price:
        if field not in PRICE_FIELDS:
            close = closest(field, PRICE_FIELDS)
            hint = f"Did you mean `{close}`?" if close else f"Use one of: {', '.join(PRICE_FIELDS)}."
            raise UsageError(f"The price of {model} has an unknown field, `{field}`.", hint)
    if missing := [field for field in ("input", "output") if field not in price]:
        raise UsageError(
            f"The price of {model} lacks `{missing[0]}`.",
            f'Give `input` and `output`, in dollars for a million tokens, under [prices."{model}"].',
        )
    return {field: price["input"] * factor for field, factor in _CACHE_FACTORS.items()} | price


def _published(vendor: str) -> PriceTable:
    """genai-prices' table, cached on disk for the day."""
    spec = find_spec("genai_prices")
    sources = (__file__, spec.origin if spec and spec.origin else __file__)
    # Prices have start dates, and either file changes with an upgrade.
    stamp = [datetime.now(UTC).date().isoformat(), *(Path(file).stat().st_mtime_ns for file in sources)]
    path = Path(platformdirs.user_cache_dir("ralph-sandbox")) / f"prices-{vendor}.json"
    with suppress(LookupError, TypeError, AttributeError):
        if (cached := read_json(path))["stamp"] == stamp:
            return {model: vars(Price(**price)) for model, price in cached["table"].items()}
    table = _read_genai_prices(vendor)
    with suppress(InfrastructureError):
        write_json(path, {"stamp": stamp, "table": table})
    return table


def _read_genai_prices(vendor: str) -> PriceTable:
    # Imported here, since it takes about 0.2 s and is needed only once a day.
    from genai_prices.data import providers

    table: PriceTable = {}
    for model in next(provider for provider in providers if provider.id == vendor).models:
        price = _token_prices(model.get_prices(datetime.now(UTC)))
        if "input" not in price or "output" not in price:
            continue  # it is for speech or embeddings
        names = [model.id]
        if vendor == "openai":
            price = dict.fromkeys(_CACHE_FACTORS, price["input"]) | price  # no discount unless one is listed
            names += _exact_names(model.match)
        price = vars(Price(**_completed(model.id, price)))
        for name in names:
            if table.setdefault(plain_name(name), price) != price:
                table[name] = price  # a dated snapshot with a price of its own
    return table


def _token_prices(published: object) -> dict[str, float]:
    from genai_prices.types import TieredPrices

    price = {}
    for field in _PUBLISHED_FIELDS:
        value = getattr(published, f"{field}_mtok", None)
        if isinstance(value, TieredPrices):
            if field in ("input", "output") and value.tiers:
                price["long_above"] = float(value.tiers[-1].start)
                price[f"long_{field}_factor"] = float(value.tiers[-1].price / value.base)
            value = value.base
        if value is not None:
            price[field] = float(value)
    return price


def _exact_names(match: object) -> list[str]:
    """The names in a model's matching rule: gpt-5-codex, say, is listed only under gpt-5."""
    return [clause.equals for clause in getattr(match, "or_", [match]) if hasattr(clause, "equals")]
