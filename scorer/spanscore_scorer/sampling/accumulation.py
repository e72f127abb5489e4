"""The two kinds of draw whose rates cannot simply be joined to the stored ones by taking the larger.

What becomes of a stored chance:
- another sample, of any size or strata: the larger of the two, since samples are nested;
- new settings or another judge: it stays, and the trend mixes old and new scores until all are made again;
- a late span changes the case: none, until a sample scores it again;
- a sample by session follows one by trace, or the reverse: the later one's. The metric's other sampled scores of those
  sessions are kept, but lose their chance;
- a condition reads scores, results or labels, or picks only sampled cases: it stays, and new scores get none;
- a spend cap stops the run: it stays as it was, for the first unanswered case and all after it.
"""

from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from spanscore_collector.store import Selection
from spanscore_collector.store.tables import IN_JSON_LIST, json_list, scalar
from spanscore_scorer.sampling.tasks import Task

_OF_SERIES = f"metric || ' ' || method {IN_JSON_LIST}"
_OF_OTHER_UNIT = f"{_OF_SERIES} AND run_id IS NULL AND sample_rate < 1 AND by_session <> ?"
_NAMES_SCORES = """
    SELECT count(*) FROM json_tree(json_serialize_sql(?::VARCHAR))
    WHERE key = 'table_name' AND regexp_matches(value::VARCHAR, 'score|label|_rates|_results|_units|failure|cause', 'i')
"""


def is_second_look(con: DuckDBPyConnection, task: Task) -> bool:
    """Whether the condition depends on an earlier sample: it reads scores or labels, or picks only sampled cases.

    Such cases were not picked by chance, and making them certain would fill the rate with failures, or take their
    weight out of it.
    """
    selection = task.population.selection
    if not task.counts or task.retry is not None or not (selection.where or selection.trace_ids):
        return False
    if selection.where and _reads_scores(con, selection.where):
        return True
    query, params = task.query()
    only_sampled = f"""
        WITH picked AS ({query})
        SELECT metric FROM picked JOIN rated_scores USING (case_id)
        WHERE {task.population.recent()} AND {_OF_SERIES}
        GROUP BY metric, method
        HAVING count(*) = (SELECT count(*) FROM picked) AND bool_or(stored_weight > 1 / rate)
    """
    return bool(con.execute(only_sampled, [*params, _series(task)]).fetchall())


def _reads_scores(con: DuckDBPyConnection, where: str) -> bool:
    condition, _ = Selection(where).sql()
    return bool(scalar(con, _NAMES_SCORES, [f"SELECT {condition}"]))


def drawn_by_other_unit(con: DuckDBPyConnection, task: Task) -> list[str]:
    """A sample of traces and one of sessions are not nested, so where they meet the later replaces the earlier."""
    if not task.counts or task.sample.takes_all or task.population.conversations:
        return []
    condition, params = task.population.condition()
    rows = con.execute(
        f"SELECT DISTINCT case_id FROM score_rows WHERE {task.population.recent()} AND {_OF_OTHER_UNIT} "
        f"AND trace_id IN (SELECT trace_id FROM traces WHERE session_id IS NOT NULL AND {condition})",
        [_series(task), task.sample.by_session, *params],
    ).fetchall()
    return [case_id for (case_id,) in rows]


def release(con: DuckDBPyConnection, task: Task, case_ids: Sequence[str]) -> None:
    """Their scores stay, to be reused, but count towards no rate until they are drawn again."""
    con.execute(
        "UPDATE score_rows SET sample_rate = NULL, inclusion_probability = NULL, by_session = NULL "
        f"WHERE {_OF_OTHER_UNIT} AND case_id {IN_JSON_LIST}",
        [_series(task), task.sample.by_session, json_list(case_ids)],
    )


def _series(task: Task) -> str:
    return json_list([f"{plan.metric.name} {plan.method}" for plan in task.plans])
