import pytest
from genai_prices import Usage, calc_price

from ralph_sandbox.config import prices
from ralph_sandbox.config.prices import price_table
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.model.pricing import Prices, TokenCounts


def cost(model, user_prices=None, **tokens):
    return Prices(price_table(user_prices or {})).cost(model, TokenCounts(**tokens))


@pytest.mark.parametrize(
    ("model", "per_million"),
    [
        ("claude-opus-5-6", (4, 20, 0.2, 5, 8)),
        ("claude-opus-5-5", (4, 20, 0.2, 5, 8)),
        ("claude-sonnet-5-6", (2, 10, 0.1, 2.5, 4)),
        ("claude-sonnet-5-5", (2, 10, 0.1, 2.5, 4)),
        ("claude-haiku-5-5", (0.1, 0.5, 0.01, 0.125, 0.2)),
        ("claude-fable-5-2", (8, 40, 0.2, 10, 16)),
    ],
)
def test_current_models_have_the_prices_that_claude_code_uses(model, per_million):
    kinds = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    assert [cost(model, **{kind: 1000}) * 1000 for kind in kinds] == pytest.approx(per_million)


def test_a_long_prompt_makes_the_whole_call_dearer():
    assert cost("claude-haiku-5-5", cache_read=100_000, output=1000) == pytest.approx(0.0015)
    assert cost("claude-haiku-5-5", cache_read=100_001, output=1000) == pytest.approx(0.0075, rel=1e-4)


def test_a_date_or_a_clouds_prefix_does_not_hide_a_model_and_a_new_version_is_not_an_old_one():
    table = Prices(price_table({}))
    known = ["claude-opus-4-20250514", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-opus-5-6[1m]"]
    assert all(map(table.knows, [*known, "anthropic/claude-sonnet-4.5", "claude-opus-4-1@20250805"]))
    assert not table.knows("claude-opus-5-7")


def test_a_clouds_revision_does_not_change_the_price_but_another_makers_version_does():
    for model in ("claude-opus-4-6-v1", "global.anthropic.claude-opus-4-6-v1[1m]"):
        assert cost(model, output=1000) == cost("claude-opus-4-6", output=1000) < cost("new", output=1000)
    assert not Prices(price_table({"deepseek-v3": {"input": 1, "output": 1}})).knows("deepseek-v4")


def test_an_unknown_model_costs_as_much_as_the_dearest():
    assert cost("new", output=1000) == max(cost(model, output=1000) for model in price_table({})) > 0


def test_the_user_can_change_one_field_or_add_a_model():
    mine = {"claude-opus-5-6": {"output": 1}, "Local.Model": {"input": 10, "output": 0}}
    assert cost("claude-opus-5-6", mine, input=10**6, output=10**6) == 5
    assert cost("local.model", mine, cache_read=10**6, output=10**6) == 1


@pytest.mark.parametrize(("price", "error"), [({"input": 1}, "lacks `output`"), ({"ouput": 1}, "`ouput`")])
def test_an_incomplete_or_mistyped_price_is_refused(price, error):
    with pytest.raises(UsageError, match=error):
        price_table({"mine": price})


def test_the_published_table_is_cached_and_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    table = price_table({})
    (cache,) = tmp_path.rglob("*.json")
    for damage in ("", "[]", '{"stamp": 1}', cache.read_text().replace("output", "other")):
        cache.write_text(damage)
        assert price_table({}) == table
    monkeypatch.delattr(prices, "_read_genai_prices")
    assert price_table({}) == table


def openai_cost(model, user_prices=None, **tokens):
    return Prices(price_table(user_prices or {}, "openai")).cost(model, TokenCounts(**tokens))


@pytest.mark.parametrize("fresh", [1000, 300_000], ids=["short", "long"])
def test_openais_models_cost_what_genai_prices_computes(fresh):
    codex = [
        "gpt-6.3-astra",
        "gpt-6.2-sol",
        "gpt-6.1-terra",
        "gpt-6-luna",
        "gpt-5.6",
        "gpt-5.5",
        "gpt-5-codex",
    ]
    dated = ["gpt-6.3-astra-2026-12-01", "gpt-6.3-astra-20261201", "gpt-5.5-2026-04-23", "gpt-4o-2024-05-13"]
    usage = Usage(
        input_tokens=fresh + 5000, cache_read_tokens=3000, cache_write_tokens=2000, output_tokens=700
    )
    for model in (*codex, *dated, "gpt-4o", "gpt-4o-2024-08-06", "gpt-5.5-pro", "gpt-5.1-codex-mini"):
        ours = openai_cost(model, input=fresh, cache_read=3000, cache_write=2000, output=700)
        assert ours == pytest.approx(float(calc_price(usage, model, provider_id="openai").total_price)), model


def test_each_api_has_its_own_models_and_its_own_dearest():
    anthropic, openai = price_table({}), price_table({}, "openai")
    assert all(name.startswith("claude") for name in anthropic)
    assert not any(name.startswith("claude") for name in openai)
    assert (
        openai_cost("gpt-7", output=1000) == openai_cost("o1-pro", output=1000) > cost("gpt-7", output=1000)
    )


def test_a_change_to_one_vendors_model_leaves_the_others_table_alone():
    mine = {"gpt-5.5": {"output": 1}, "claude-opus-5-6": {"output": 2}}
    assert openai_cost("gpt-5.5", mine, output=10**6) == 1
    assert price_table(mine).keys() == price_table({}).keys()
    with pytest.raises(UsageError, match="`ouput`"):
        price_table({"gpt-5.5": {"ouput": 1}})
