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
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.sampling.dimensions import dimension_sql
from spanscore_scorer.sampling.draw import draw_sql

Query = tuple[str, list[object]]

_TRACES = """
    SELECT trace_id AS case_id, {unit} AS unit, {stratum} AS stratum, {failed} AS failed,
        sample_probability AS upstream, {by_session} AS by_session, epoch_us(start_time) AS first_us,
        first_us AS last_us, case_bytes, case_digest, false AS lacks_turns
    FROM traces
    WHERE is_case AND {condition}
"""
# A sampler keeps a turn by its `rv`, else by its trace id, and some write an `rv` for each trace. Turns were kept
# together if they share one, or have the one that our tracer makes from the session's id. Otherwise some are missing,
# and the conversation's chance depends on how many it had, which is unknown.
_CONVERSATIONS = """
    WITH
    turns AS MATERIALIZED (
        SELECT trace_id, session_id, start_time, settled, received_at, case_bytes, case_digest,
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
    SELECT *, case_id AS unit, {failed} AS failed, true AS by_session
    FROM (
        SELECT session_id AS case_id, arg_min(stratum, (start_time, trace_id)) AS stratum, bool_or(failed) AS error,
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
# A judge's error is tried again after a pause. A local metric's would only come back the same.
_LACKING_SCORES = f"""
    ANTI JOIN (
        WITH tried AS (
            SELECT case_digest, metric_key, method, scored_at, sample_rate, start_time, status
            FROM score_rows WHERE run_id IS NULL
            UNION ALL
            SELECT case_digest, metric_key, method, scored_at, sample_rate, start_time, 'error'
            FROM withheld_errors ANTI JOIN score_rows USING (case_digest, metric_key)
        )
        SELECT hash(case_digest) AS case_key, min(coalesce(sample_rate, 0)) AS rate FROM tried
        WHERE {{recent}} AND metric_key {IN_JSON_LIST}
            AND NOT (status = 'error' AND method = 'judge' AND scored_at < ?)
        GROUP BY case_key HAVING count(*) >= ?
    ) done ON done.case_key = hash(drawn.case_digest) AND done.rate >= drawn.rate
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

        A judge's error stands as a score for the time `retry`.
        """
        frame, params = self._frame(sample)
        drawn = draw_sql(frame, sample, shared_units=sample.by_session and not self.conversations)
        query = f"SELECT {', '.join(f'drawn.{name}' for name in Drawn.__struct_fields__)} FROM ({drawn}) drawn"
        if lacking:
            query += _LACKING_SCORES.format(recent=self.recent())
            keys = json_list([plan.key for plan in lacking])
            params += [keys, datetime.now(UTC) - retry, len(lacking)]
        return f"{query} ORDER BY first_us, case_id", params

    def size(self) -> Query:
        """The number of its traces."""
        condition, params = self.condition()
        return f"SELECT count(*) FROM traces WHERE is_case AND {condition}", params

    def unsettled(self) -> Query:
        condition, params = replace(self, selection=replace(self.selection, settled_only=False)).condition()
        return f"SELECT count(*) FROM traces WHERE is_case AND NOT settled AND {condition}", params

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
