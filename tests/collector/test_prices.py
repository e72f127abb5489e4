from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from spanscore.errors import SpanscoreError
from spanscore_collector.prices import Prices


def prices_with(tmp_path, text):
    (config := tmp_path / "spanscore.toml").write_text(text)
    return Prices(config)


@pytest.mark.parametrize("tokens", [(1105, 50, 1000, 100), (300_000, 900, 20_000, 0)], ids=["cached", "upper tier"])
@pytest.mark.parametrize(
    "moment", [datetime(2025, 3, 1, 3, tzinfo=UTC), datetime(2026, 12, 1, 20, tzinfo=UTC)], ids=str
)
def test_costs_equal_the_price_librarys_own(tokens, moment):
    prices, compared = Prices(None), 0
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    usage = Usage(**dict(zip(names, tokens, strict=True)))
    for provider in (
        provider for provider in providers if provider.id in ("openai", "anthropic", "google", "deepseek")
    ):
        for model in provider.models:
            cost = prices.cost(model.id, provider.id, *tokens, at_ns=int(moment.timestamp()) * 10**9)
            if cost is not None and model.is_match(model.id):
                listed = calc_price(usage, model.id, provider_id=provider.id, genai_request_timestamp=moment)
                assert cost == pytest.approx(float(listed.total_price)), model.id
                compared += 1
    assert compared > 80


@pytest.mark.parametrize(
    ("model", "provider"), [("openai/gpt-4o", "gemini"), ("gpt-4o", "openai.chat"), ("gpt-4o", None)]
)
def test_a_model_is_found_whatever_the_producer_calls_its_provider(model, provider):
    assert Prices(None).cost(model, provider, 1000, 10) == Prices(None).cost("gpt-4o", "openai", 1000, 10) > 0


@pytest.mark.parametrize(
    "call",
    [("our-own-model", "openai", 9, 9), (None, None, 9, 9), ("gpt-4o", "openai", None, 9), ("mistral", "ollama", 9, 9)],
)
def test_an_unknown_model_or_count_has_no_cost(call):
    assert Prices(None).cost(*call) is None


def test_the_users_price_wins_and_covers_dated_snapshots_only(tmp_path):
    prices = prices_with(tmp_path, '[prices."gpt-4o"]\ninput = 1\noutput = 2')
    assert prices.cost("gpt-4o-2024-08-06", "openai", 10**6, 10**6, 1000) == pytest.approx(3)
    assert prices.cost("gpt-4o-mini", "openai", 1000, 10) == Prices(None).cost("gpt-4o-mini", "openai", 1000, 10)


@pytest.mark.parametrize(
    "fields", ["input = 1", "input = -1\noutput = 1", "input = nan\noutput = 1", "input = 1\noutput = 1\nx = 1"]
)
def test_a_wrong_price_is_refused(tmp_path, fields):
    with pytest.raises(SpanscoreError, match=r"\[prices\]"):
        prices_with(tmp_path, f"[prices.mine]\n{fields}")


def test_a_bedrock_model_is_priced_without_its_providers_name():
    prices, model = Prices(None), "us.amazon.nova-pro-v1:0"
    assert prices.cost(model, None, 1000, 100) == prices.cost(model, "aws.bedrock", 1000, 100) > 0


def test_a_cache_that_is_kept_for_an_hour_costs_twice_the_input(tmp_path):
    tokens = (100_010, 20, 0, 100_000)
    assert Prices(None).cost("claude-sonnet-4-5", "anthropic", *tokens, cache_write_1h_tokens=40_000) == pytest.approx(
        (10 * 3 + 20 * 15 + 60_000 * 3.75 + 40_000 * 6) / 1e6
    )
    own = prices_with(tmp_path, "[prices.ours]\ninput = 0\noutput = 0\ncache_write = 1\ncache_write_1h = 2")
    assert own.cost("ours", None, *tokens, cache_write_1h_tokens=40_000) == pytest.approx(0.14)


def test_the_address_says_whose_price_counts():
    prices, model = Prices(None), "openai/gpt-oss-120b"
    at_groq = calc_price(Usage(input_tokens=1000, output_tokens=10), model, provider_id="groq").total_price
    assert prices.cost(model, "openai", 1000, 10, address="api.groq.com") == pytest.approx(float(at_groq))
    assert prices.cost("gpt-4o", "openai", 1000, 10, address="api.groq.com") is None
    assert prices.cost("gpt-4o", "openai", 1000, 10, address="proxy.internal") == prices.cost("gpt-4o", None, 1000, 10)
