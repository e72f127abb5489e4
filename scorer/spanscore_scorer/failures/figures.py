"""Sets each cause against the traffic in which it could have been seen.

That traffic is its *basis*: the sample that its metric checked or, for crashes and thumbs-down, every stored case.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.tables import timestamp
from spanscore_scorer.failures.concentration import concentration_of, count_values
from spanscore_scorer.failures.course import DAY_US, Extent, Sighting, course_of
from spanscore_scorer.failures.families import assorted_id
from spanscore_scorer.failures.records import Cause, Concentration, Period
from spanscore_scorer.statistics.weighted import Sums, weighted_rate
from spanscore_scorer.trends.sums import MONDAY_US

_SAMPLE_OF_TRAFFIC, _SAMPLE_OF_A_CAUSE = 5000, 300

_MEMBERS = """
    CREATE OR REPLACE TEMP TABLE members AS
    SELECT failure_id, case_id, conversation, start_time, family, stage, agent, tool, metric, method, thumbs_down,
        start_time >= ? AS shown
    FROM failure_rows WHERE first_trace_id IN (SELECT trace_id FROM traces WHERE {condition})
"""
_CAUSES = """
    CREATE OR REPLACE TEMP TABLE causes AS
    WITH finders AS (
        SELECT failure_id, arg_max([metric, method], (cases, metric, method)) AS finder
        FROM (SELECT failure_id, metric, method, count(*) AS cases FROM members WHERE metric NOTNULL GROUP BY ALL)
        GROUP BY failure_id
    )
    SELECT *, finder[1] AS metric, finder[2] AS method, hash(metric, method, conversation) AS basis
    FROM (
        SELECT failure_id, count(*) FILTER (shown) AS cases, count(*) FILTER (shown AND thumbs_down) AS thumbs_down,
            min(start_time) AS first_seen, max(start_time) AS last_seen,
            any_value(COLUMNS(['family', 'stage', 'agent', 'tool', 'conversation']))
        FROM members GROUP BY failure_id HAVING cases > 0
    ) LEFT JOIN finders USING (failure_id)
"""
_UNITS = """
    CREATE OR REPLACE TEMP TABLE units AS
    SELECT basis, failure_id, trace_id, hash(coalesce(session_id, case_id)) AS cluster, weight,
        epoch_us(start_time) AS time_us, start_time >= ? AS shown
    FROM (
        SELECT hash(metric, method, conversation) AS basis, case_id, trace_id, session_id, start_time, weight
        FROM rated_scores AS traces
        WHERE {condition} AND status <> 'error' AND hash(metric, method, conversation) IN (SELECT basis FROM causes)
        UNION ALL
        SELECT (SELECT any_value(basis) FROM causes WHERE metric IS NULL) AS basis, trace_id, trace_id, session_id,
            start_time, 1 / coalesce(sample_probability, 1)
        FROM traces ANTI JOIN run_traces USING (trace_id)
        WHERE {condition} AND is_case AND EXISTS (FROM causes WHERE metric IS NULL)
    ) LEFT JOIN (SELECT basis, failure_id, case_id FROM members JOIN causes USING (failure_id)) USING (basis, case_id)
"""
_SUMS = """
    WITH
    clusters AS MATERIALIZED (SELECT basis, cluster, sum(weight) AS w FROM units WHERE shown GROUP BY ALL),
    failed AS (
        SELECT failure_id, basis, cluster, sum(weight) AS y FROM units WHERE shown AND failure_id NOTNULL GROUP BY ALL
    )
    SELECT failure_id, any_value(whole.w), sum(y), any_value(whole.ww), sum(clusters.w * y), sum(y * y)
    FROM failed JOIN clusters USING (basis, cluster)
    JOIN (SELECT basis, sum(w) AS w, sum(w * w) AS ww FROM clusters GROUP BY basis) whole USING (basis)
    GROUP BY failure_id
"""
# The turns of a session fail together, so its first case stands for it.
_SESSIONS = """
    CREATE OR REPLACE TEMP TABLE clusters_seen AS
    SELECT basis, cluster, min(time_us) AS time_us,
        row_number() OVER (PARTITION BY basis ORDER BY min(time_us), cluster) AS place
    FROM units GROUP BY basis, cluster
"""
_EXTENTS = f"""
    SELECT basis, count(*), max(time_us), count(*) FILTER (time_us > last_us - {DAY_US})
    FROM clusters_seen JOIN (SELECT basis, max(time_us) AS last_us FROM clusters_seen GROUP BY basis) USING (basis)
    GROUP BY basis
"""
_SIGHTINGS = """
    SELECT failure_id, list(place ORDER BY place), list(time_us ORDER BY place)
    FROM (SELECT DISTINCT failure_id, basis, cluster FROM units WHERE failure_id NOTNULL)
    JOIN clusters_seen USING (basis, cluster)
    GROUP BY failure_id
"""
_SAMPLES = f"""
    WITH
    of_causes AS (
        SELECT failure_id, unnest(arg_min(trace_id, cluster, {_SAMPLE_OF_A_CAUSE})) AS trace_id
        FROM (
            SELECT failure_id, cluster, min(trace_id) AS trace_id FROM units WHERE shown AND failure_id NOTNULL
            GROUP BY ALL
        )
        GROUP BY failure_id
    ),
    of_traffic AS (
        SELECT basis, unnest(arg_min({{'failure_id': failure_id, 'trace_id': trace_id}}, cluster, {_SAMPLE_OF_TRAFFIC}),
            recursive := true)
        FROM (
            SELECT basis, cluster, min(failure_id) AS failure_id, min(trace_id) AS trace_id FROM units WHERE shown
            GROUP BY ALL
        )
        GROUP BY basis
    )
    SELECT basis, failure_id, version, metadata
    FROM (FROM of_traffic UNION ALL BY NAME FROM of_causes) JOIN traces USING (trace_id)
"""
_PERIODS = """
    WITH
    traffic AS (SELECT basis, {bucket} AS bucket, sum(weight) AS w FROM units WHERE shown GROUP BY ALL),
    weighed AS (SELECT failure_id, {bucket} AS bucket, sum(weight) AS y FROM units WHERE shown GROUP BY ALL),
    counted AS (
        SELECT failure_id, {bucket} AS bucket, count(*) AS cases
        FROM (SELECT *, epoch_us(start_time) AS time_us FROM members) WHERE shown GROUP BY ALL
    )
    SELECT failure_id, bucket, coalesce(cases, 0), coalesce(y, 0) / w
    FROM (SELECT failure_id, bucket, w FROM causes JOIN traffic USING (basis))
    FULL JOIN counted USING (failure_id, bucket) LEFT JOIN weighed USING (failure_id, bucket)
    ORDER BY bucket
"""
_ROWS = """
    SELECT failure_id, basis, family, title, cases, first_seen, last_seen, stage, agent, tool, metric, conversation,
        thumbs_down
    FROM causes JOIN cause_titles USING (failure_id) ORDER BY cases DESC, failure_id
"""
_NAMES = "title count first_seen last_seen stage agent tool metric conversations thumbs_down"


def read_causes(
    con: DuckDBPyConnection, selection: Selection, until: datetime | None, every: timedelta | None
) -> Iterator[Cause]:
    """The largest first."""
    condition, params = replace(selection, since=None).sql()
    if until:
        condition, params = f"{condition} AND traces.start_time < ?", [*params, until]
    since = Selection(since=selection.since).sql()[1] or [timestamp(0) - timedelta(days=36_500)]
    con.execute(_MEMBERS.format(condition=condition), [*since, *params])
    con.execute(_CAUSES)
    if not (rows := con.execute(_ROWS).fetchall()):
        return
    con.execute(_UNITS.format(condition=condition), [*since, *params, *params])
    con.execute(_SESSIONS)
    shares = {cause: weighted_rate(Sums(*sums)) for cause, *sums in con.execute(_SUMS).fetchall()}
    extents = {basis: Extent(*extent) for basis, *extent in con.execute(_EXTENTS).fetchall()}
    seen = {cause: list(map(Sighting, *lists)) for cause, *lists in con.execute(_SIGHTINGS).fetchall()}
    concentrations = _concentrations(con, {row[0]: row[1] for row in rows})
    periods = _periods(con, every) if every else {}
    for cause, basis, family, *facts in rows:
        status, back_us = course_of(seen.get(cause, ()), extents.get(basis, Extent(0, 0, 0)))
        figures: dict[str, Any] = dict(zip(("share", "low", "high"), shares.get(cause) or (), strict=False))
        yield Cause(
            id=cause,
            **dict(zip(_NAMES.split(), facts, strict=True)),
            **figures,
            status=status,
            back_since=None if back_us is None else timestamp(back_us * 1000),
            assorted=cause == assorted_id(family),
            concentration=concentrations.get(cause),
            over_time=tuple(periods.get(cause, ())),
        )


def _concentrations(con: DuckDBPyConnection, bases: dict[str, int]) -> dict[str, Concentration | None]:
    of_cause, of_basis, of_both = defaultdict(list), defaultdict(list), defaultdict(list)
    for basis, cause, version, metadata in con.execute(_SAMPLES).fetchall():
        if basis is None:
            of_cause[cause].append((version, metadata))
        else:
            of_basis[basis].append((version, metadata))
            of_both[cause].append((version, metadata))
    traffic = {basis: count_values(cases) for basis, cases in of_basis.items()}
    return {
        cause: concentration_of(
            count_values(cases), traffic[bases[cause]].less(count_values(of_both[cause])), len(bases)
        )
        for cause, cases in of_cause.items()
        if cause in bases
    }


def _periods(con: DuckDBPyConnection, every: timedelta) -> dict[str, list[Period]]:
    width = every // timedelta(microseconds=1)
    bucket = f"(time_us - {MONDAY_US % width}) // {width} * {width} + {MONDAY_US % width}"
    periods = defaultdict(list)
    for cause, start_us, cases, share in con.execute(_PERIODS.format(bucket=bucket)).fetchall():
        periods[cause].append(Period(timestamp(start_us * 1000), cases, share))
    return periods
