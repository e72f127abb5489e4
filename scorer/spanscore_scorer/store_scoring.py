"""Scores stored traces a batch at a time. The database is never held while a metric or the judge works."""

from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from spanscore_collector.store import Selection, Store, StoredCase
from spanscore_scorer.engine import Engine, Plan
from spanscore_scorer.golden_index import GoldenIndex
from spanscore_scorer.result import Score
from spanscore_scorer.stored_scores import save_scores, scores_of

LOCAL_BATCH = 10_000
JUDGED_BATCH = 500
"""Smaller, so that scores appear in the store while a long run is still going."""
TURNS_A_CONVERSATION = 10


class Work(NamedTuple):
    scores: int
    unsettled: int
    """Traces that match but are still waiting for their root span."""


def count_work(engine: Engine, store: Store, selection: Selection, *, conversations: bool = False) -> Work:
    condition, params = replace(selection, settled_only=False).sql()
    counts = "count(*) FILTER (settled), count(DISTINCT session_id) FILTER (settled), count(*) FILTER (NOT settled)"
    with store.read() as con:
        [(traces, sessions, unsettled)] = con.execute(
            f"SELECT {counts} FROM traces WHERE is_case AND {condition}", params
        ).fetchall()
    by_trace, by_session = _split(engine, conversations)
    return Work(traces * len(by_trace) + sessions * len(by_session), unsettled)


def _split(engine: Engine, conversations: bool) -> tuple[list[Plan], list[Plan]]:
    by_session = [plan for plan in engine.plans if conversations or plan.metric.conversational]
    return [plan for plan in engine.plans if plan not in by_session], by_session


async def score_store(
    engine: Engine,
    store: Store,
    selection: Selection,
    *,
    goldens: GoldenIndex | None = None,
    conversations: bool = False,
) -> AsyncIterator[list[Score]]:
    """Yields each batch's scores, fresh stored ones among them, once they are saved.

    Conversation metrics score whole sessions and the others single traces, unless `conversations` is set.
    """
    size = JUDGED_BATCH if engine.client else LOCAL_BATCH
    by_trace, by_session = _split(engine, conversations)
    work: list[tuple[list[Plan], Iterable[list[StoredCase]]]] = [
        (by_trace, store.cases(selection, size)),
        (by_session, store.conversations(selection, size // TURNS_A_CONVERSATION)),
    ]
    for plans, batches in work:
        for batch in batches if plans else ():
            yield await score_batch(engine, store, batch, plans, goldens)
            if engine.stopped:
                return


async def score_batch(
    engine: Engine, store: Store, batch: Sequence[StoredCase], plans: Sequence[Plan], goldens: GoldenIndex | None
) -> list[Score]:
    cases = [goldens.apply(stored.case) if goldens else stored.case for stored in batch]
    with store.read() as con:
        earlier = {(score.case_id, score.metric_key): score for score in scores_of(con, cases)}
    scores = await engine.score(cases, plans=plans, digests=[stored.digest for stored in batch], earlier=earlier)
    new = [score for score in scores if _should_replace(earlier.get((score.case_id, score.metric_key)), score)]
    if engine.stopped:  # a bad key or a spend cap says nothing about the cases
        new = [score for score in new if score.status != "error"]
    if new and not engine.dry_run:
        with store.write() as con:
            save_scores(con, cases, new)
    return scores


def _should_replace(old: Score | None, new: Score) -> bool:
    """Scoring without the goldens does not wipe out what scoring with them found."""
    if old is None or old.case_digest != new.case_digest:
        return True
    lacks_golden = new.status == "not_applicable" and old.expected_digest and not new.expected_digest
    return old is not new and not lacks_golden
