"""What a judge's calls cost at the endpoint that serves them."""

from pathlib import Path

from spanscore_collector.prices import Prices
from spanscore_scorer.judging.replies import Usage


class Tariff:
    def __init__(self, model: str, address: str, config: Path | None) -> None:
        self._model = model
        self._address = address
        self._prices = Prices(config)

    @property
    def is_known(self) -> bool:
        return self.most(1, 1) is not None

    def cost(self, usage: Usage) -> float | None:
        """A router bills by the provider that it chose, and says how much. The greater figure counts."""
        listed = self._listed(usage.input_tokens, usage.output_tokens, usage.cache_read, usage.cache_write)
        return max((cost for cost in (listed, usage.billed) if cost is not None), default=None)

    def most(self, input_tokens: int, output_tokens: int) -> float | None:
        """Some providers write every prompt to their cache, at more than the price of input."""
        plain, written = (self._listed(input_tokens, output_tokens, 0, cached) for cached in (0, input_tokens))
        return None if plain is None else max(plain, written or 0.0)

    def _listed(self, input_tokens: int, output_tokens: int, cache_read: int, cache_write: int) -> float | None:
        return self._prices.cost(
            self._model, None, input_tokens, output_tokens, cache_read, cache_write, address=self._address
        )
