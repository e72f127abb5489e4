"""What `serve` tells the processes that score for it. The server imports this, so it loads nothing heavy."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from spanscore.paths import verdict_cache_path

if TYPE_CHECKING:
    from spanscore_scorer.service.daily_budget import BudgetedJudge

DEFAULT_DAILY_BUDGET = 10.0


class ServiceSettings(Struct, frozen=True, kw_only=True):
    db: str
    config: str
    """The file of collections."""
    redact: tuple[str, ...] = ()
    judge_model: str | None = None
    judge_url: str | None = None
    judge_concurrency: int = 16
    daily_budget: float | None = None
    collection: str | None = None
    """The one that traffic is scored with."""
    sample: float = 1.0
    idle_seconds: float = 600.0
    catch_up_seconds: float = 86_400.0
    webhook: str | None = None
    after_crash: bool = False
    fatal: tuple[str, ...] = ()
    """The measurements that earlier scoring processes died of."""

    @property
    def is_continuous(self) -> bool:
        return self.collection is not None or self.webhook is not None

    def judge(self, closing: threading.Event | None = None) -> "BudgetedJudge | None":
        if self.judge_model is None:
            return None
        from spanscore_scorer.service.daily_budget import BudgetedJudge, Ledger

        return BudgetedJudge(
            self.judge_model,
            base_url=self.judge_url,
            concurrency=self.judge_concurrency,
            max_cost=self.daily_budget,
            cache=verdict_cache_path(Path(self.db)),
            config=Path(self.config),
            redact=self.redact,
            ledger=Ledger(Path(self.db)),
            closing=closing or threading.Event(),
        )
