"""What a list is narrowed to. It is all in the address, so a view can be shared, and a chart can link to one."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, structs, to_builtins

from spanscore.errors import SpanscoreError
from spanscore_collector.store.read.selection import parse_time
from spanscore_console.web.rendering import url
from spanscore_scorer.result import STAGES, Stage

PAGE_ROWS = 50
PageNumber = Annotated[int, Meta(ge=1, le=100_000)]

OF_PRODUCTION = "trace_id NOT IN (SELECT trace_id FROM run_traces)"
# The SQL for summary.case_outcome and summary.first_fault, over the scores of one case.
OUTCOME = """CASE WHEN bool_or(NOT passed) THEN 'failed' WHEN bool_or(status = 'error') THEN 'error'
    WHEN bool_or(passed) THEN 'passed' ELSE 'not_applicable' END"""
FIRST_STAGE = f"""arg_min(
    coalesce(stage, 'none'), coalesce(turn, 1e8)::BIGINT * 10 + coalesce(list_position({list(STAGES)}, stage), 9)
) FILTER (NOT passed)"""


class Condition(NamedTuple):
    sql: str
    params: list[object]


def all_of(*conditions: Condition) -> Condition:
    sql = " AND ".join(f"({condition.sql})" for condition in conditions) or "true"
    return Condition(sql, [param for condition in conditions for param in condition.params])


def given(*pairs: tuple[str, object]) -> Condition:
    """Those conditions, each with one parameter, whose value is not None."""
    return all_of(*(Condition(sql, [value]) for sql, value in pairs if value is not None))


def _time(text: str) -> datetime:
    time = parse_time(text)
    if not 1900 <= time.year < 9000:  # nearer to the ends of the calendar, arithmetic on it overflows
        raise SpanscoreError(f"{text!r} is further off than any trace can be")
    return time


class Filters(Struct, frozen=True, omit_defaults=True):
    q: Annotated[str, Meta(max_length=500)] | None = None
    since: str | None = None
    until: str | None = None
    service: str | None = None
    version: str | None = None
    user: str | None = None
    source: Literal["production", "runs"] | None = None
    run: str | None = None
    status: Literal["error", "ok"] | None = None
    metric: str | None = None
    method: str | None = None
    outcome: Literal["failed", "passed", "error", "not_applicable", "stale", "unscored"] | None = None
    stage: Stage | Literal["none"] | None = None
    scored: Literal["whole"] | None = None
    """For conversations: leave out the scores of single turns."""
    sort: Literal["newest", "oldest", "slowest", "costliest"] = "newest"
    page: PageNumber = 1

    @property
    def chosen(self) -> dict[str, object]:
        values: dict[str, object] = to_builtins(structs.replace(self, page=1))
        return values

    def link(self, path: str, **changes: object) -> str:
        return url(path, **(self.chosen | changes))

    @property
    def start(self) -> datetime | None:
        return None if self.since in (None, "all") else _time(str(self.since))

    @property
    def end(self) -> datetime | None:
        return None if self.until is None else _time(self.until)

    @property
    def window(self) -> str:
        """One row more than a page shows, which tells whether there is a next."""
        return f"LIMIT {PAGE_ROWS + 1} OFFSET {(self.page - 1) * PAGE_ROWS}"

    def during(self) -> Condition:
        return given(("start_time >= ?", self.start), ("start_time < ?", self.end))

    def on_traces(self) -> Condition:
        """The filters that a row of `traces` answers alone, but for time and the search."""
        sources = {None: "true", "production": OF_PRODUCTION, "runs": f"NOT {OF_PRODUCTION}"}
        return all_of(
            Condition(sources[self.source], []),
            given(
                ("service = ?", self.service),
                ("version = ?", self.version),
                ("user_id = ?", self.user),
                ("trace_id IN (SELECT trace_id FROM run_traces WHERE run_id = ?)", self.run),
            ),
        )

    def on_scores(self, key: Literal["trace_id", "session_id"], among: Condition) -> Condition:
        """Chooses traces or sessions by their scores. A stale score is neither a pass nor a failure."""
        if not (self.metric or self.method or self.outcome or self.stage):
            return all_of()
        rows = all_of(
            among,
            Condition(f"{key} IS NOT NULL AND stale = ?", [self.outcome == "stale"]),
            Condition("NOT passed" if self.outcome == "failed" or self.stage else "true", []),
            Condition("run_id IS NULL" if self.source == "production" else "true", []),
            given(("metric = ?", self.metric), ("method = ?", self.method)),
        )
        outcome = None if self.outcome in ("stale", "unscored") else self.outcome
        cases = given((f"{OUTCOME} = ?", outcome), (f"{FIRST_STAGE} = ?", self.stage))
        return Condition(
            f"{key} {'NOT IN' if self.outcome == 'unscored' else 'IN'} "
            f"(SELECT {key} FROM scores WHERE {rows.sql} GROUP BY {key} HAVING {cases.sql})",
            rows.params + cases.params,
        )
