"""What a model call costs: the user's [prices], else the list bundled with genai-prices. Nothing is fetched."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta, Struct

from spanscore.config import read_section

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_Dollars = Annotated[float, Meta(ge=0, le=1e9)]
_PERIOD_NS = 15 * 60 * 10**9  # listed prices change with the date, and off-peak ones on the quarter hour
_SNAPSHOT_DATE = re.compile(r"[-@]\d{4}-?\d{2}-?\d{2}$")
_BEDROCK_ID = re.compile(r"([a-z]+\.){1,2}[a-z]")  # such as us.amazon.nova-pro-v1:0
_SELF_HOSTED = ("ollama", "ollama_chat", "vllm", "hosted_vllm", "lm_studio")


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    cache_write_1h: _Dollars | None = None
    """For a cache that is kept for an hour. If it is left out, it is `cache_write`."""


class _Tier(NamedTuple):
    """Dollars a token, for every token of a call with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    request: float = 0.0


class Prices:
    def __init__(self, config: Path | None) -> None:
        overrides = read_section(config, "prices", dict[str, Price]) if config else {}
        self._overrides = {model.lower(): price for model, price in overrides.items()}
        self._tiers = lru_cache(maxsize=4096)(self._find_tiers)

    def cost(
        self,
        model: str | None,
        provider: str | None,
        input_tokens: int | None,
        output_tokens: int | None,
        cache_read_tokens: int | None = 0,
        cache_write_tokens: int | None = 0,
        at_ns: int | None = None,
        *,
        cache_write_1h_tokens: int | None = 0,
        address: str | None = None,
    ) -> float | None:
        """US dollars at the prices of `at_ns` (default: now); None when the price or the usage is unknown.

        `input_tokens` includes the tokens read from and written to the cache, and `cache_write_tokens` those written
        for an hour. A listed provider's `address` outranks `provider`, which may only name the client library.
        """
        if not model or input_tokens is None or output_tokens is None:
            return None
        host = provider_at(address) if address else None
        for above, fresh, output, read, write, write_1h, request in self._tiers(
            model, host or provider, host is not None, (at_ns or time.time_ns()) // _PERIOD_NS
        ):
            if input_tokens > above:
                cost = request + output * output_tokens
                if cache_read_tokens:
                    cost += read * cache_read_tokens
                    input_tokens -= cache_read_tokens
                if cache_write_tokens:
                    for_an_hour = min(cache_write_1h_tokens or 0, cache_write_tokens)
                    cost += write * (cache_write_tokens - for_an_hour) + write_1h * for_an_hour
                    input_tokens -= cache_write_tokens
                return cost + fresh * input_tokens if input_tokens > 0 else cost
        return None

    def is_sold_by(self, model: str, provider: str | None) -> bool:
        """Whether the model has a price of the user's, or one that is listed at this very provider."""
        return bool(self._override(model.lower()) or (provider and _listed_model(model, provider, is_sure=True)))

    def _find_tiers(self, model: str, provider: str | None, is_sure: bool, period: int) -> tuple[_Tier, ...]:
        """Highest tier first; empty for an unknown model."""
        if price := self._override(model.lower()):
            read = price.input if price.cache_read is None else price.cache_read
            write = price.input if price.cache_write is None else price.cache_write
            write_1h = write if price.cache_write_1h is None else price.cache_write_1h
            return (_Tier(-1, *(rate / 1e6 for rate in (price.input, price.output, read, write, write_1h))),)
        if listed := _listed_model(model, provider, is_sure=is_sure):
            return _listed_tiers(listed.get_prices(datetime.fromtimestamp(period * _PERIOD_NS / 1e9, UTC)))
        return ()

    def _override(self, model: str) -> Price | None:
        """The price under the model's name, or under the name of which it is a dated snapshot."""
        undated = _SNAPSHOT_DATE.sub("", model)
        return self._overrides.get(model) or self._overrides.get(undated)


@lru_cache(maxsize=1024)
def provider_at(address: str | None) -> str | None:
    """The listed provider that serves this URL or host. One model has different prices at different providers."""
    from genai_prices.data_snapshot import get_snapshot

    if not address:
        return None
    url = address if "://" in address else f"https://{address}"
    return next((listed.id for listed in get_snapshot().providers if re.match(listed.api_pattern, url.lower())), None)


@lru_cache(maxsize=1024)
def _listed_model(model: str, provider: str | None, *, is_sure: bool) -> "ModelInfo | None":
    """Unless the provider `is_sure`, a model that it does not list has its maker's price."""
    from genai_prices.data_snapshot import get_snapshot

    route, _, bare = model.partition("/")
    if provider in _SELF_HOSTED or route in _SELF_HOSTED:
        return None
    # Instrumentors name the client library as the provider ("openai.chat", or "openai" for any compatible server).
    provider = provider or ("aws" if _BEDROCK_ID.match(model) else None)
    candidates = [(model, provider), (model, (provider or "").partition(".")[0]), (model, None)]
    if bare:
        candidates += [(bare, route), (bare, None)]
    for name, provider_id in [(model, provider), (bare or model, provider)] if is_sure else candidates:
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider_id or None, None)[1]
    return None


def _listed_tiers(price: "ModelPrice") -> tuple[_Tier, ...]:
    """Reads the rates once, as the library's own calculation takes a hundred times longer than ours for each call."""
    from genai_prices.types import TieredPrices, calc_unit_price

    if price.input_mtok is None and price.output_mtok is None and any(vars(price).values()):
        return ()  # priced by the second or by the image, which tokens do not tell
    rates = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    rates[2:] = [rates[0] if rate is None else rate for rate in rates[2:]]
    rates.append(rates[3] if price.cache_write_1h_mtok is None else price.cache_write_1h_mtok)
    starts = {-1, *(tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers)}
    request = float(calc_unit_price(price.requests_kcount, 1, 0, 1000))
    return tuple(
        _Tier._make([start, *(float(calc_unit_price(rate, 1, start + 1, 10**6)) for rate in rates), request])
        for start in sorted(starts, reverse=True)
    )
