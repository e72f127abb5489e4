"""Keeps a case on which a metric hangs, or takes its process down, from holding up all the others.

A hang is turned into the end of the process. The next process tells the supervisor of each measurement before it
starts, so a second death has a culprit, and the third process records that one as an error without running it.
"""

import faulthandler
from collections.abc import Callable, Collection, Sequence

from msgspec import structs

from spanscore_collector.case import Case, case_digest
from spanscore_scorer.engine import Earlier, Engine, Plan
from spanscore_scorer.result import Score

LONGEST_SECONDS = 60.0


class Watch:
    def __init__(self, fatal: Collection[str], announce: Callable[[str | None], None] | None) -> None:
        self.fatal = frozenset(fatal)
        self.announce = announce
        self._current: str | None = None
        self._last_seen: str | None = None

    def measuring(self, name: str | None) -> None:
        self._current = name
        if self.announce:
            self.announce(name)

    def check(self) -> None:
        """Call it often. The timer needs no interpreter lock, which a runaway regular expression never lets go."""
        if (current := self._current) is None or current != self._last_seen:
            faulthandler.dump_traceback_later(LONGEST_SECONDS, exit=True)
        self._last_seen = current


class WatchedEngine(Engine):
    """For free metrics."""

    def __init__(self, plans: Sequence[Plan], watch: Watch) -> None:
        super().__init__(plans, None)
        self._watch = watch

    async def score(
        self,
        cases: Sequence[Case],
        *,
        plans: Sequence[Plan] | None = None,
        digests: Sequence[str] | None = None,
        earlier: Earlier | None = None,
    ) -> list[Score]:
        scores = []
        try:
            for case, content in zip(cases, digests or map(case_digest, cases), strict=True):
                for plan in self.plans if plans is None else plans:
                    self._watch.measuring(name := f"{plan.metric.name} on case {case.id!r}")
                    if name in self._watch.fatal:
                        scores.append(_given_up(plan, case, content))
                    else:
                        scores += await super().score([case], plans=[plan], digests=[content], earlier=earlier)
        finally:
            self._watch.measuring(None)
        return scores


def _given_up(plan: Plan, case: Case, content: str) -> Score:
    reason = f"the metric crashed its process, or ran for over {LONGEST_SECONDS:g} s; the server's log has more"
    [score] = Engine([plan], None).refuse(case, reason)
    return structs.replace(score, case_digest=content)
