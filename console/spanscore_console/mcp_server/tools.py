"""The tools. Their docstrings are what the agent is told of them."""

from typing import Annotated

from msgspec import structs
from pydantic import Field

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.records import STATUS_ERROR
from spanscore_collector.store import Limits, Selection, Store, describe, run_query
from spanscore_console.mcp_server.replies import MOST_CHARS, Limit, Offset, as_text, brief, cut, page, text_page
from spanscore_console.span_summaries import span_summaries
from spanscore_scorer import browse, failures
from spanscore_scorer.gating import gate
from spanscore_scorer.runs import load_run

Since = Annotated[str | None, Field(description="An age such as 24h or 7d, or an ISO date or time.")]
RunName = Annotated[str, Field(description="A run's id or name, or latest.")]

_MOST_SQL_ROWS = 10_000
_MOST_SCORES = 12
_RUN_FACTS = ("run_id", "name", "started_at", "app", "dataset", "git_commit", "passed")


class Tools:
    """No tool takes a condition in SQL but `run_sql`, so all SQL that the agent writes runs in the sandbox."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def list_causes(
        self, since: Since = None, run: RunName | None = None, offset: Offset = 0, limit: Limit = 10
    ) -> str:
        """Start here. The causes of failures, crashes and thumbs-down in live traffic or in a run, largest first."""
        if run:
            causes = failures.causes_of_run(load_run(run, db=self._store))
        else:
            causes = failures.find_causes(self._store, Selection(since=since))
        columns, rows = causes.table()
        found = (brief(dict(zip(columns, row, strict=True))) for row in rows[offset:])
        return page("causes", found, offset, limit, total=len(causes))

    def list_cases(
        self, cause_id: str, since: Since = None, run: RunName | None = None, offset: Offset = 0, limit: Limit = 5
    ) -> str:
        """The cases of one cause, newest first, each with its reason and the trace and span to read."""
        if run:
            cases = failures.cases_of_run(load_run(run, db=self._store), cause_id)[offset:]
        else:
            cases = failures.cases_of(self._store, cause_id, Selection(since=since), limit=limit + 1, offset=offset)
        return page("cases", (brief(structs.asdict(case)) for case in cases), offset, limit)

    def read_trace(self, trace_id: str, offset: Offset = 0, limit: Limit = 40) -> str:
        """A trace's question, answer, feedback, scores and spans in tree order. The start of its id will do."""
        view = browse.load_trace(self._store, browse.resolve_trace_id(self._store, trace_id))
        case, about = view.case, {"trace_id": view.trace_id, "span_count": len(view.nodes)}
        if case and not offset:
            said = {"input": case.input, "output": case.output, "error": case.error, "session_id": case.session_id}
            about |= brief(said, 800) | brief({"metadata": cut(case.metadata or None, 400)}, MOST_CHARS)
            scores = sorted(view.scores, key=lambda score: (score.passed is not False, score.status != "scored"))
            about["scores"] = [
                brief({name: getattr(score, name) for name in ("metric", "status", "score", "passed", "stage")})
                | brief({"reason": score.reason}, 500 if score.passed is False else 100)
                | ({"blames": score.span_ids[:3]} if score.passed is False else {})
                for score in scores[:_MOST_SCORES]
            ]
            about |= brief({"more_scores": len(scores[_MOST_SCORES:]) or None, "stale_scores": len(view.stale) or None})
        summaries = span_summaries(case) if case else {}
        spans = (
            brief(
                {"span_id": span.span_id, "depth": depth, "name": span.name, "kind": span.kind}
                | {"ms": (span.end_ns - span.start_ns) / 1e6, "did": summaries.get(span.span_id)}
                | {"error": (span.status_message or "failed") if span.status_code == STATUS_ERROR else None},
                200,
            )
            for span, depth, _ in view.nodes[offset:]
        )
        return page("spans", spans, offset, limit, **about)

    def read_span(self, trace_id: str, span_id: str, offset: Offset = 0) -> str:
        """One span in full: a model call's messages, a tool's arguments and result, or the documents retrieved."""
        trace_id = browse.resolve_trace_id(self._store, trace_id)
        with self._store.read(drain=False) as con:
            trace = browse.locate(con, trace_id)
            view = browse.read_span(con, self._store, trace, span_id.lower(), browse.trace_case(con, trace), ())
        content = brief(view.content._asdict(), 2**31) or {"attributes": view.span.attributes}
        about = brief({"name": view.span.name, "kind": view.kind, "error": view.span.status_message})
        return text_page(as_text(about | content), offset)

    def describe_tables(self, table: str | None = None) -> str:
        """The tables that run_sql can query or, given one's name, its columns."""
        with self._store.read() as con:
            tables = {relation.name: relation for relation in describe(con)}
        if table is None:
            return "\n".join(f"{name}: {cut(one.comment, 160) or ''}" for name, one in tables.items())
        if table not in tables:
            raise NotFound(f"there is no table {table!r}; there are {', '.join(tables)}")
        return "\n".join(f"{name} {kind}: {comment or ''}" for name, kind, comment in tables[table].columns)

    def run_sql(self, sql: str, offset: Offset = 0, limit: Limit = 20) -> str:
        """One read-only DuckDB query, in a sandbox with no files or network. Order the rows if you page them."""
        if offset + limit > _MOST_SQL_ROWS:
            raise SpanscoreError(f"only the first {_MOST_SQL_ROWS:,} rows can be paged; narrow the query")
        failures.refresh_for(self._store, sql)
        answer = run_query(self._store, sql, Limits(rows=offset + limit + 1, cell_characters=1000))
        room = max(40, MOST_CHARS // 2 // max(1, len(answer.columns)))
        rows = [[cut(cell, room) if isinstance(cell, str) else cell for cell in row] for row in answer.rows[offset:]]
        if len(as_text([answer.columns, rows[:1]])) > 2 * MOST_CHARS:
            raise SpanscoreError(f"a row of these {len(answer.columns):,} columns is too long; select fewer")
        return page("rows", rows, offset, limit, columns=answer.columns)

    def list_runs(self, offset: Offset = 0, limit: Limit = 10) -> str:
        """Evaluation runs, newest first, with how many of their attempts passed."""
        before, skipped = divmod(offset, browse.PAGE_ROWS)
        with self._store.read() as con:
            pages = [browse.find_runs(con, before + step) for step in (1, 2)]  # past the end, each is the last
        runs = [run for step, one in enumerate(pages, 1) if one.page == before + step for run in one.rows][skipped:]
        found = (brief({name: getattr(run, name) for name in _RUN_FACTS} | {"attempts": run.stored}) for run in runs)
        return page("runs", found, offset, limit, total=pages[0].total)

    def compare_runs(self, baseline: RunName, run: RunName = "latest", offset: Offset = 0) -> str:
        """Whether a run is worse than a baseline: pass rates, cost and latency with intervals, and what changed."""
        later, earlier = load_run(run, db=self._store), load_run(baseline, db=self._store)  # so never a file
        return text_page(str(gate(later, baseline=earlier, db=self._store)), offset)
