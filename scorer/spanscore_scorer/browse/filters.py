"""What a list of traces or conversations is narrowed to, and the conditions that this makes."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from spanscore.errors import SpanscoreError
from spanscore_collector.store.read.selection import Selection, parse_time
from spanscore_collector.store.tables import literal
from spanscore_scorer.browse.conditions import OF_PRODUCTION, Condition, all_of, given
from spanscore_scorer.browse.metadata import has_metadata
from spanscore_scorer.browse.paging import PageNumber
from spanscore_scorer.results.outcomes import Origin

_RANKS = {"failed": [4], "passed": [1], "unchecked": [2, 3], "error": [3], "not_applicable": [0]}
"""Those of the macro `standing_rank`."""
_FEEDBACK = {"down": "NOT positive", "up": "positive", "either": "positive NOTNULL", "comment": "comment <> ''"}
STEPS = "({})".format(
    " UNION ALL ".join(
        f"SELECT trace_id, start_time, agent FROM {table}" for table in ("llm_calls", "tool_calls", "retrievals")
    )
)
_CRASHED = """(
    trace_id IN (SELECT trace_id FROM traces WHERE error AND {among})
    OR trace_id IS NULL AND session_id IN (SELECT session_id FROM traces WHERE error)
    OR (run_id, case_id) IN (SELECT (run_id, case_id) FROM attempts WHERE app_error IS NOT NULL)
) IS TRUE"""
_TELLING_OF_FAILURE = [
    "NOT passed OR trace_id IS NULL OR run_id IS NOT NULL",
    "trace_id IN (SELECT trace_id FROM traces WHERE error)",
]
_TURN_NUMBERS = """
    SELECT trace_id, row_number() OVER (PARTITION BY session_id ORDER BY start_time, trace_id) AS number
    FROM traces WHERE is_case AND session_id IS NOT NULL
"""


def _time(text: str) -> datetime:
    time = parse_time(text)
    if not 1900 <= time.year < 9000:  # nearer to the ends of the calendar, arithmetic on it overflows
        raise SpanscoreError(f"{text!r} is further off than any trace can be")
    return time


class CaseFilters(Struct, frozen=True, omit_defaults=True):
    q: Annotated[str, Meta(max_length=500)] | None = None
    since: str | None = None
    until: str | None = None
    service: str | None = None
    version: str | None = None
    user: str | None = None
    source: Literal["production", "runs"] | None = None
    run: str | None = None
    status: Literal["error", "ok"] | None = None
    tool: str | None = None
    agent: str | None = None
    model: str | None = None
    metadata: Annotated[str, Meta(max_length=500)] | None = None
    feedback: Literal["down", "up", "either", "comment", "none"] | None = None
    feedback_name: str | None = None
    metric: str | None = None
    method: str | None = None
    outcome: Literal["failed", "passed", "unchecked", "error", "not_applicable", "stale", "unscored"] | None = None
    stage: Origin | None = None
    scored: Literal["whole"] | None = None
    """For conversations: leave out the scores of single turns."""
    rated: Literal["yes"] | None = None
    """Only the scores that count towards rates, so that a list is as long as the count that links to it."""
    sort: Literal["newest", "oldest", "slowest", "costliest"] = "newest"
    page: PageNumber = 1

    @property
    def start(self) -> datetime | None:
        return None if self.since in (None, "all") else _time(str(self.since))

    @property
    def end(self) -> datetime | None:
        return None if self.until is None else _time(self.until)

    @property
    def selection(self) -> Selection:
        """Its service, version and start, for trends."""
        named = {"service": self.service, "version": self.version}
        conditions = [f"{column} = {literal(value)}" for column, value in named.items() if value]
        return Selection(" AND ".join(conditions) or None, self.start)

    def during(self) -> Condition:
        return given(("start_time >= ?", self.start), ("start_time < ?", self.end))

    def on_traces(self) -> Condition:
        """The filters that a conversation meets if one of its turns does."""
        sources = {None: "true", "production": OF_PRODUCTION, "runs": f"NOT {OF_PRODUCTION}"}
        return all_of(
            Condition(sources[self.source], []),
            given(
                ("service = ?", self.service),
                ("version = ?", self.version),
                ("user_id = ?", self.user),
                ("trace_id IN (SELECT trace_id FROM run_traces WHERE run_id = ?)", self.run),
                ("trace_id IN (SELECT trace_id FROM tool_calls WHERE name = ?)", self.tool),
                ("trace_id IN (SELECT trace_id FROM llm_calls WHERE model = ?)", self.model),
                (f"trace_id IN (SELECT trace_id FROM {STEPS} WHERE agent = ?)", self.agent),
            ),
            has_metadata(self.metadata),
        )

    def on_feedback(self, key: Literal["trace_id", "session_id"]) -> Condition:
        if not (self.feedback or self.feedback_name):
            return all_of()
        rows = all_of(
            Condition(_FEEDBACK.get(self.feedback or "", "true"), []), given(("name = ?", self.feedback_name))
        )
        among = "NOT IN" if self.feedback == "none" else "IN"
        return Condition(f"{key} {among} (SELECT {key} FROM feedback WHERE {key} NOTNULL AND {rows.sql})", rows.params)

    def on_scores(self, key: Literal["trace_id", "session_id"], among: Condition) -> Condition:
        """Chooses traces or sessions by their outcome, on one metric or on all. `among` is a condition on time."""
        if not (self.metric or self.method or self.outcome or self.stage):
            return all_of()
        rows = all_of(
            among,
            Condition(f"{key} IS NOT NULL AND stale = ?", [self.outcome == "stale"]),
            Condition("trace_id IS NULL" if self.scored and key == "session_id" else "true", []),
            Condition("run_id IS NULL" if self.source == "production" else "true", []),
            Condition("sample_rate IS NOT NULL" if self.rated else "true", []),
            given(("metric = ?", self.metric), ("method = ?", self.method), ("run_id = ?", self.run)),
        )
        scored = Condition(f"SELECT {key} FROM scores WHERE {rows.sql}", rows.params)
        if self.outcome == "unscored":
            return Condition(f"{key} NOT IN ({scored.sql})", scored.params)
        ranks = _RANKS.get(self.outcome or "")
        chosen = self._standing_so(key, rows, among, ranks) if ranks or self.stage else scored
        return Condition(f"{key} IN ({chosen.sql})", chosen.params)

    def _standing_so(self, key: str, rows: Condition, among: Condition, ranks: list[int] | None) -> Condition:
        is_whole = not (self.metric or self.method)
        if is_whole and self.outcome == "unchecked":
            ranks = [0, 2, 3]
        crashed = _CRASHED.format(among=among.sql)
        standing = "standing_rank(status, passed, evidence_missing, crashed)"
        # A crash is a failure whether or not the case was scored, but only a scored case counts towards a rate.
        crashes = f"""
            SELECT trace_id, session_id, {"4" if is_whole and not (self.rated or self.scored) else "NULL"} AS standing,
                'application' AS origin
            FROM traces WHERE error AND is_case AND {key} IS NOT NULL AND {among.sql}"""
        by_turn = key == "session_id" and self.stage is not None
        turn = "coalesce(number, turn)" if by_turn else "turn"
        first = f"fault_origin(min(fault_order({turn}, origin)) FILTER (origin IS NOT NULL))"
        # Whether and where a case failed is told by its failures and crashes alone, which are few.
        telling = _TELLING_OF_FAILURE if ranks == [4] or not ranks else ["true"]
        scores = " UNION ALL ".join(f"FROM scores WHERE {rows.sql} AND ({some})" for some in telling)
        wanted = given(("list_contains(?, max(standing))", ranks), (f"max(standing) = 4 AND {first} = ?", self.stage))
        query = f"""
            SELECT {key} FROM (
                SELECT trace_id, session_id, turn,
                    {f"CASE WHEN crashed THEN 4 ELSE {standing} END" if is_whole else standing} AS standing,
                    CASE WHEN NOT passed THEN coalesce(stage, 'none') END AS origin
                FROM (SELECT *, {crashed} AS crashed FROM ({scores}))
                UNION ALL BY NAME {crashes}
            ) {f"LEFT JOIN ({_TURN_NUMBERS}) USING (trace_id)" if by_turn else ""}
            GROUP BY {key} HAVING {wanted.sql}"""
        return Condition(query, [*among.params, *rows.params * len(telling), *among.params, *wanted.params])
