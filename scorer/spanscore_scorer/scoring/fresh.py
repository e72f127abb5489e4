"""Adds up, in SQL, the drawn cases whose stored scores are all fresh. Those need not be loaded at all."""

from typing import Literal

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore_collector.store.tables import IN_JSON_LIST, json_list, literal, scalar
from spanscore_scorer.results.outcomes import STANDINGS
from spanscore_scorer.results.summary import Alike, Series, Unlisted
from spanscore_scorer.sampling.population import DRAWN_COLUMNS, OLDEST_FIRST, Query
from spanscore_scorer.sampling.tasks import Task
from spanscore_scorer.scoring.golden_index import GoldenIndex
from spanscore_scorer.statistics.weighted import Sums

Listing = Literal["all", "new", "failed"]
"""Whose scores the batches must hold: every case's, those of the cases that were scored anew, or also of failed ones.
While the fresh scores are few, all are given."""

FEW_SCORES = 10_000

# `rank_N` is the standing of the Nth metric, by the macro `standing_rank`.
_SEEN = """
CREATE TEMP TABLE seen AS
WITH
stored AS (
    SELECT hash(case_digest) AS case_key, min(coalesce(sample_rate, 0)) AS stored_rate, {ranks},
        min(CASE WHEN NOT passed THEN fault_order(turn, stage) END) AS fault,
        min(expected) AS expected
    FROM (
        SELECT *, standing_rank(status, passed, evidence_missing, false) AS rank, hash(expected_digest) AS expected
        FROM score_rows WHERE {usable}
    )
    GROUP BY case_key HAVING count(*) = {plans} AND min(expected) = max(expected)
)
SELECT {columns}, hash(drawn.session_id) AS session, drawn.session_id IS NULL AS alone, drawn.crash,
    stored.* EXCLUDE (case_key, stored_rate, expected),
    coalesce(stored.expected = hash({expected}) AND {is_counted} AND {is_unwanted}, false) AS fresh
FROM ({drawn}) drawn {goldens}
LEFT JOIN stored ON stored.case_key = hash(drawn.case_digest)
"""
# The cases of a session are one cluster of a rate's interval, so they are all added up in one place.
_WHOLE_SESSIONS = """
UPDATE seen SET fresh = false WHERE fresh AND NOT alone AND session IN (SELECT session FROM seen WHERE NOT fresh)
"""
_WEIGHED = "(SELECT *, 1 / (rate * coalesce(nullif(upstream, 0), 1)) AS weight FROM seen WHERE fresh)"
_ALIKE = f"""
SELECT [{{ranks}}], crash IS NOT NULL, fault_origin(first), unknown, cases, weight FROM (
    SELECT {{ranks}}, min(crash) AS crash, first, upstream IS NULL AS unknown, count(*) AS cases, sum(weight) AS weight
    FROM (SELECT *, least(fault, crash) % 10 AS first FROM {_WEIGHED})
    GROUP BY {{ranks}}, crash IS NULL, first, unknown
    ORDER BY ALL
)
"""
_SUMS = f"""
WITH clusters AS (
    SELECT {{weights}} FROM {_WEIGHED} WHERE NOT alone GROUP BY session
    UNION ALL SELECT {{own_weights}} FROM {_WEIGHED} WHERE alone
)
SELECT {{sums}} FROM clusters
"""
_SUBJECT = f"hash(CASE WHEN trace_id {IN_JSON_LIST} THEN trace_id END, input)"


def set_aside_fresh(
    con: DuckDBPyConnection, task: Task, goldens: GoldenIndex | None, listing: Listing
) -> tuple[Query, Unlisted | None]:
    """A query for the cases that are left, and the totals of the others."""
    keys = ", ".join(literal(plan.key) for plan in task.plans)
    usable = f"run_id IS NULL AND {task.population.recent()} AND metric_key IN ({keys}) AND status <> 'error'"
    if (
        listing == "all"
        or not all(plan.reusable for plan in task.plans)
        or (goldens and task.population.conversations)  # each turn may have a golden
        or scalar(con, f"SELECT count(*) FROM (FROM score_rows WHERE {usable} LIMIT {FEW_SCORES + 1})") <= FEW_SCORES
    ):
        return task.query(), None
    drawn, params = task.population.drawn(task.sample)
    if goldens:
        _match_goldens(con, (drawn, params), goldens)
    ranks = [f"rank_{number}" for number in range(len(task.plans))]
    seen = _SEEN.format(
        ranks=", ".join(
            f"max(CASE WHEN metric_key = {literal(plan.key)} THEN rank END) AS {rank}"
            for plan, rank in zip(task.plans, ranks, strict=True)
        ),
        usable=usable,
        plans=len(ranks),
        columns=DRAWN_COLUMNS,
        expected="expecting.digest" if goldens else "NULL::VARCHAR",
        is_counted="stored_rate >= drawn.rate" if task.counts else "true",
        is_unwanted="stored.fault IS NULL" if listing == "failed" else "true",
        drawn=drawn,
        goldens="LEFT JOIN expecting ON expecting.trace_id = drawn.case_id" if goldens else "",
    )
    con.execute(seen, params)
    con.execute(_WHOLE_SESSIONS)
    rest = f"SELECT {DRAWN_COLUMNS} FROM seen drawn {{}} {OLDEST_FIRST}"
    if scalar(con, "SELECT count(*) FROM seen WHERE fresh") * len(ranks) <= FEW_SCORES:
        return (rest.format(""), []), None
    series = [Series(plan.metric.name, plan.method, plan.settings) for plan in task.plans]
    return (rest.format("WHERE NOT fresh"), []), Unlisted(series, _alike(con, ranks), _sums(con, ranks))


def _match_goldens(con: DuckDBPyConnection, drawn: Query, goldens: GoldenIndex) -> None:
    """Makes the table `expecting`. A golden that masking would change has another digest, so its case is loaded."""
    con.execute(
        f"CREATE TEMP TABLE subjects AS SELECT trace_id, input, {_SUBJECT} AS subject FROM traces "
        f"WHERE trace_id IN (SELECT case_id FROM ({drawn[0]}))",
        [json_list(goldens.case_ids), *drawn[1]],
    )
    matches = []
    con.execute("SELECT subject, any_value(trace_id), any_value(input) FROM subjects GROUP BY subject")
    while rows := con.fetchmany(1000):
        for subject, trace_id, text in rows:
            if digest := goldens.digest_for(trace_id, text):
                matches.append({"subject": subject, "digest": digest})
    con.execute(
        "CREATE TEMP TABLE expecting AS SELECT trace_id, digest FROM subjects JOIN "
        "(SELECT unnest(?::JSON::STRUCT(subject UBIGINT, digest VARCHAR)[], recursive := true)) USING (subject)",
        [json.encode(matches).decode()],
    )


def _alike(con: DuckDBPyConnection, ranks: list[str]) -> list[Alike]:
    rows = con.execute(_ALIKE.format(ranks=", ".join(ranks))).fetchall()
    return [Alike([STANDINGS[rank] for rank in row[0]], *row[1:]) for row in rows]


def _sums(con: DuckDBPyConnection, ranks: list[str]) -> list[Sums]:
    standings = [f"CASE WHEN crash IS NULL OR {rank} = 0 THEN {rank} ELSE 4 END" for rank in ranks]
    standings.append(f"CASE WHEN crash IS NULL THEN greatest({', '.join(ranks)}) ELSE 4 END")
    weights = {
        f"{name}{number}": f"CASE WHEN {standing} IN ({counted}) THEN weight ELSE 0 END"
        for number, standing in enumerate(standings)
        for name, counted in (("w", "1, 4"), ("y", "1"))
    }
    query = _SUMS.format(
        weights=", ".join(f"sum({weight}) AS {name}" for name, weight in weights.items()),
        own_weights=", ".join(weights.values()),
        sums=", ".join(
            f"[sum(w{n}), sum(y{n}), sum(w{n} * w{n}), sum(w{n} * y{n}), sum(y{n} * y{n})]"
            for n in range(len(standings))
        ),
    )
    return [Sums(*sums) for sums in con.execute(query).fetchall()[0]]
