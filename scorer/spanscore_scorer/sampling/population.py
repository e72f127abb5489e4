"""The stored cases that a sample is drawn from, and the queries that choose among them without loading any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from spanscore_collector.store import Selection
from spanscore_collector.store.read.cases import Chosen
from spanscore_collector.store.read.selection import parse_time
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.engine import Plan
from spanscore_scorer.result import PROVISIONAL_KEY
from spanscore_scorer.sampling.design import EVERY_CASE, Sample
from spanscore_scorer.sampling.dimensions import dimension_sql
from spanscore_scorer.sampling.draw import NUMBER, draw_sql

Query = tuple[str, list[object]]

_TRACES = """
    SELECT trace_id AS case_id, {unit} AS unit, {stratum} AS stratum, {failed} AS failed,
        sample_probability AS upstream, {by_session} AS by_session, epoch_us(start_time) AS first_us,
        first_us AS last_us, case_bytes, case_digest, false AS lacks_turns, session_id,
        CASE WHEN error THEN fault_order(NULL, 'application') END AS crash
    FROM traces
    WHERE is_case AND {condition}
"""
# A sampler keeps a turn by its `rv`, else by its trace id, and some write an `rv` for each trace. Turns were kept
# together if they share one, or have the one that our tracer makes from the session's id. Otherwise some are missing,
# and the conversation's chance depends on how many it had, which is unknown.
_CONVERSATIONS = """
    WITH
    turns AS MATERIALIZED (
        SELECT trace_id, session_id, start_time, settled, received_at, case_bytes, case_digest, error AS crashed,
            sample_probability AS kept, {stratum} AS stratum, {failed} AS failed
        FROM traces
        WHERE is_case AND session_id IN (SELECT session_id FROM traces WHERE {condition})
    ),
    randomness AS (
        SELECT trace_id, max(regexp_extract(trace_state, '(?:^|,) *ot=(?:[^,]*;)?rv:([0-9a-f]+)', 1)) AS rv
        FROM spans
        WHERE contains(trace_state, 'rv:') AND start_time >= (SELECT min(start_time) FROM turns WHERE kept < 1)
        GROUP BY trace_id HAVING rv <> ''
    )
    SELECT *, case_id AS unit, {failed} AS failed, true AS by_session, case_id AS session_id,
        CASE WHEN crashed_turn IS NOT NULL THEN fault_order(crashed_turn, 'application') END AS crash
    FROM (
        SELECT session_id AS case_id, arg_min(stratum, (start_time, trace_id)) AS stratum, bool_or(failed) AS error,
            list_position(list(crashed ORDER BY start_time, trace_id), true) AS crashed_turn,
            count(*) FILTER (kept < 1) AS sampled_turns,
            count(rv) FILTER (kept < 1) = sampled_turns AND min(rv) = max(rv) AND (
                sampled_turns > 1 OR min(rv) = left(sha256(session_id), 14)
            ) AS kept_together,
            sampled_turns > 0 AND kept_together IS NOT TRUE AS lacks_turns,
            CASE WHEN count(kept) = count(*) AND NOT lacks_turns THEN max(kept) END AS upstream,
            epoch_us(min(start_time)) AS first_us, epoch_us(max(start_time)) AS last_us, sum(case_bytes) AS case_bytes,
            md5(string_agg(case_digest, '' ORDER BY start_time, trace_id)) AS case_digest
        FROM turns LEFT JOIN randomness USING (trace_id)
        GROUP BY session_id
        HAVING bool_and(settled) AND max(received_at) <= ?
    )
"""
# Only a metric that ran on the case whatever its hash may count: a sampled one would tie the chance to the draw.
_FAILED = """(error OR case_digest IN (
    SELECT case_digest FROM score_rows
    WHERE NOT passed AND method = 'local' AND sample_rate = 1 AND run_id IS NULL AND {recent}
))"""
# A judge's error is tried again after a pause, as is a provisional score. A local error would only come back the same.
_DONE = f"""
    (
        WITH tried AS (
            SELECT case_digest, metric_key, method, scored_at, sample_rate, start_time, status
            FROM score_rows WHERE run_id IS NULL
            UNION ALL
            SELECT case_digest, metric_key, method, scored_at, sample_rate, start_time, 'error'
            FROM withheld_errors ANTI JOIN score_rows USING (case_digest, metric_key)
        )
        SELECT hash(case_digest) AS case_key, min(coalesce(sample_rate, 0)) AS rate FROM tried
        WHERE {{recent}} AND metric_key {IN_JSON_LIST}
            AND NOT (scored_at < ? AND (status = 'error' AND method = 'judge' OR metric_key ^@ '{PROVISIONAL_KEY}'))
        GROUP BY case_key HAVING count(*) >= ?
    ) done ON done.case_key = hash(drawn.case_digest)
"""
_BACKLOG = f"""
    WITH lacking AS (
        SELECT {NUMBER} AS number, coalesce(done.rate, 0) AS reached FROM ({{drawn}}) drawn LEFT JOIN {{done}}
        WHERE reached < 1
    )
    SELECT {{counts}} FROM lacking
"""
# A run's traces reach the store before the run does, and until then are known by their root span.
_IS_TRAFFIC = """
    trace_id NOT IN (SELECT trace_id FROM run_traces)
    AND CASE WHEN name = 'invoke_agent evaluation' THEN (metadata->>'golden_id') IS NULL ELSE true END
"""
_SLACK = timedelta(minutes=1)  # an age such as 24h names a later moment each time that it is read


class Drawn(Chosen, frozen=True, gc=False):
    rate: float
    upstream: float | None
    by_session: bool
    lacks_turns: bool
    """A conversation whose turns the application sampled one by one."""


DRAWN_COLUMNS = ", ".join(f"drawn.{name}" for name in Drawn.__struct_fields__)
OLDEST_FIRST = "ORDER BY first_us, case_id"


@dataclass(frozen=True)
class Population:
    selection: Selection = EVERYTHING
    conversations: bool = False
    """Each session that has a selected trace, and whose turns have all settled, in place of single traces."""
    runs: bool = False
    """Take the traces of evaluation runs too."""
    idle: timedelta = timedelta(0)
    """How long nothing must have arrived for a conversation."""

    def condition(self) -> Query:
        condition, params = self.selection.sql()
        return condition if self.runs else f"{condition} AND {_IS_TRAFFIC}", params

    def recent(self) -> str:
        """A condition on `start_time` that holds for the scores of its cases, and lets DuckDB skip older ones."""
        # A conversation may have begun long before its selected turn.
        if (since := self.selection.since) is None or self.conversations:
            return "true"
        if isinstance(since, str):
            since = parse_time(since) - _SLACK
        return f"start_time >= '{since.isoformat()}'"

    def draw(self, sample: Sample, *, lacking: Sequence[Plan] = (), retry: timedelta = timedelta(0)) -> Query:
        """Rows of `Drawn`, oldest first. With `lacking`, only those that have no fresh score for one of these plans.

        A judge's error, or a provisional score, stands for the time `retry`.
        """
        drawn, params = self.drawn(sample)
        query = f"SELECT {DRAWN_COLUMNS} FROM ({drawn}) drawn"
        if lacking:
            done, more = self._done(lacking, retry)
            query, params = f"{query} ANTI JOIN {done} AND done.rate >= drawn.rate", params + more
        return f"{query} {OLDEST_FIRST}", params

    def drawn(self, sample: Sample) -> Query:
        """In no order, and also with `case_digest`, `session_id` and `crash`, which is a `fault_order`."""
        frame, params = self._frame(sample)
        return draw_sql(frame, sample, shared_units=sample.by_session and not self.conversations), params

    def backlog(self, rates: Sequence[float], lacking: Sequence[Plan], retry: timedelta) -> Query:
        """One row: for each rate, how many cases `draw` would give."""
        (drawn, params), (done, more) = self.drawn(EVERY_CASE), self._done(lacking, retry)
        counts = ", ".join(f"count(*) FILTER (number < {rate} AND reached < {rate})" for rate in rates)
        return _BACKLOG.format(drawn=drawn, done=done, counts=counts), params + more

    def size(self) -> Query:
        """The number of its traces."""
        condition, params = self.condition()
        return f"SELECT count(*) FROM traces WHERE is_case AND {condition}", params

    def unsettled(self) -> Query:
        condition, params = replace(self, selection=replace(self.selection, settled_only=False)).condition()
        return f"SELECT count(*) FROM traces WHERE is_case AND NOT settled AND {condition}", params

    def _done(self, plans: Sequence[Plan], retry: timedelta) -> Query:
        keys = [plan.key for plan in plans] + [PROVISIONAL_KEY + plan.key for plan in plans if plan.slow]
        return _DONE.format(recent=self.recent()), [json_list(keys), datetime.now(UTC) - retry, len(plans)]

    def _frame(self, sample: Sample) -> Query:
        condition, params = self.condition()
        stratum = f"json_array({', '.join(map(dimension_sql, sample.strata))})::VARCHAR" if sample.strata else "''"
        failed = _FAILED.format(recent=self.recent()) if sample.favours_failures else "false"
        if self.conversations:
            frame = _CONVERSATIONS.format(condition=condition, stratum=stratum, failed=failed)
            return frame, [*params, datetime.now(UTC) - self.idle if self.idle else datetime.max]
        unit, by_session = "trace_id", "false"
        if sample.by_session:
            unit, by_session = "coalesce(session_id, trace_id)", "session_id IS NOT NULL"
        frame = _TRACES.format(condition=condition, stratum=stratum, failed=failed, unit=unit, by_session=by_session)
        return frame, params
