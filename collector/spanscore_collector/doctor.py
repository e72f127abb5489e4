"""Says, for each service, what its traces lack, which metrics that rules out, and what would fix it."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from itertools import chain

from duckdb import DuckDBPyConnection
from msgspec import Struct

from spanscore import conventions
from spanscore_collector.case import Case
from spanscore_collector.dialects import DIALECTS
from spanscore_collector.dialects.step import Step
from spanscore_collector.doctor_checks import CAPTURE, CHECKS, unpriced
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.access.database import REJECTED
from spanscore_collector.store.ingest.derived import Deriver

_SETTINGS = {dialect.dialect: dialect.capture_setting for dialect in DIALECTS}


class Finding(Struct, frozen=True):
    field: str
    problem: str
    cases: int
    rules_out: tuple[str, ...]
    """The metrics that cannot score those cases, or can only in part."""
    fix: str
    example: str
    """A trace id."""


class Service(Struct, frozen=True):
    name: str | None
    dialects: tuple[str, ...]
    traces: int
    cases: int
    findings: tuple[Finding, ...]


class _Gaps(Struct, frozen=True):
    fields: set[str]
    unpriced_models: set[str]


_DialectsByTrace = dict[str, list[str]]

_SERVICES = "SELECT service, kind <> 'other', min(start_time), max(start_time) FROM spans GROUP BY ALL"
_LATEST_TRACES = """
    SELECT spans.service, worked, trace_id, list(DISTINCT dialect ORDER BY dialect) FILTER (dialect <> 'none')
    FROM spans
    JOIN (SELECT unnest(?::VARCHAR[]) service, unnest(?::BOOLEAN[]) worked, unnest(?::TIMESTAMPTZ[]) since) wanted
        ON spans.service IS NOT DISTINCT FROM wanted.service AND (kind <> 'other') = worked AND start_time >= since
    WHERE start_time >= ? {selected}
    GROUP BY spans.service, worked, trace_id
    QUALIFY row_number() OVER (PARTITION BY spans.service, worked ORDER BY max(start_time) DESC, trace_id) <= ?
    ORDER BY max(start_time) DESC, trace_id
"""
_LIBRARIES = """
    SELECT service, list_distinct(flatten(list(resource ->> ?))), list_distinct(list(scope ->> 'name'))
    FROM (
        SELECT DISTINCT service, resource, scope FROM spans
        WHERE start_time >= (SELECT max(start_time) - INTERVAL 1 DAY FROM spans WHERE start_time <= now())
    )
    GROUP BY service ORDER BY service
"""


def examine(store: Store, selection: Selection, *, latest: int = 500) -> list[Service]:
    """Looks at each service's latest traces. A trace counts for every service that did LLM work in it."""
    with store.read() as con:
        found = _latest_traces(con, selection, latest)
    with_work = {trace_id for (_, worked), traces in found.items() if worked for trace_id in traces}
    batches = store.cases(Selection(trace_ids=list(with_work)))
    gaps = {case.id: _gaps_of(case) for case, _ in chain.from_iterable(batches)}
    names = sorted({name for name, _ in found}, key=lambda name: (name is None, name))
    return [_sum_up(name, found.get((name, True), {}), found.get((name, False), {}), gaps) for name in names]


def _latest_traces(
    con: DuckDBPyConnection, selection: Selection, latest: int
) -> dict[tuple[str | None, bool], _DialectsByTrace]:
    """By service and by whether it did LLM work. Looks further back only while one has too few, to spare old spans."""
    condition, params = selection.sql()
    selected = "" if selection == Selection() else f"AND trace_id IN (SELECT trace_id FROM traces WHERE {condition})"
    periods = {(name, worked): (first, last) for name, worked, first, last in con.execute(_SERVICES).fetchall()}
    found: dict[tuple[str | None, bool], _DialectsByTrace] = {}
    reach = timedelta(hours=1)
    while periods:
        since = {key: last - min(reach, last - first) for key, (first, last) in periods.items()}
        wanted = [[name for name, _ in since], [worked for _, worked in since], list(since.values())]
        query = _LATEST_TRACES.format(selected=selected)
        rows = con.execute(query, [*wanted, min(since.values()), *params, latest]).fetchall()
        for name, worked, trace_id, dialects in rows:
            found.setdefault((name, worked), {})[trace_id] = dialects or [Step.dialect]
        periods = {
            key: (first, last)
            for key, (first, last) in periods.items()
            if since[key] > first and len(found.get(key, ())) < latest
        }
        reach *= 24
    return found


def _gaps_of(case: Case) -> _Gaps:
    models = {call.model or "the model's name" for call in unpriced(case)}
    return _Gaps({check.field for check in CHECKS if check.lacks(case)}, models)


def _sum_up(name: str | None, worked: _DialectsByTrace, others: Iterable[str], gaps: dict[str, _Gaps]) -> Service:
    """`worked` has the latest trace first."""
    cases = [trace_id for trace_id in worked if trace_id in gaps]
    models = ", ".join(sorted({model for trace_id in cases for model in gaps[trace_id].unpriced_models})[:5])
    findings = []
    for check in CHECKS:
        if ids := [trace_id for trace_id in cases if check.field in gaps[trace_id].fields]:
            dialects = _commonest(worked[trace_id] for trace_id in ids)
            settings = "; or ".join(_SETTINGS.get(dialect, Step.capture_setting) for dialect in dialects)
            fix = check.fix.replace(CAPTURE, settings).replace("{models}", models)
            findings.append(Finding(check.field, check.problem, len(ids), check.rules_out, fix, ids[0]))
    return Service(name, _commonest(worked.values()), len({*worked, *others}), len(cases), tuple(findings))


def _commonest(dialects: Iterable[list[str]]) -> tuple[str, ...]:
    return tuple(name for name, _ in Counter(chain.from_iterable(dialects)).most_common())


def store_notes(store: Store) -> list[str]:
    """What is amiss with the stored data as a whole."""
    with store.read() as con:
        [(unread, outdated, spanless)] = con.execute(
            """
            SELECT count(*) FILTER (derived_by = 'failed'),
                count(*) FILTER (span_count > 0 AND derived_by NOT IN ('failed', ?)), count(*) FILTER (span_count = 0)
            FROM trace_rows
            """,
            [Deriver(store.config).identity],
        ).fetchall()
        untraced = _untraced_libraries(con)
    rejected = store.inbox / REJECTED
    counts = {
        "Traces read by an older version, mapping or price list: {:,}. Run `spanscore rederive`.": outdated,
        "Traces whose spans are stored but could not be read: {:,}. Please report this.": unread,
        "Traces with log records but no spans: {:,}. Export traces here as well as logs.": spanless,
    }
    notes = [note.format(count) for note, count in counts.items() if count]
    if files := sum(1 for _ in rejected.glob("*.pb")):
        notes.append(f"Requests that could not be stored: {files:,}. They are in {rejected}.")
    for service, library in untraced:
        notes.append(
            f"{service} loads {library}, which is not traced. If it calls a model through it, put @spanscore.llm on "
            "the function that does, or install an OpenTelemetry instrumentor for it."
        )
    return notes


def _untraced_libraries(con: DuckDBPyConnection) -> list[tuple[str, str]]:
    """Those of each service in the store's last day of spans, but for any that another instrumentor records."""
    rows = con.execute(_LIBRARIES, [f'$.attributes."{conventions.UNTRACED}"[*]']).fetchall()
    return [
        (service or "A service", library)
        for service, libraries, scopes in rows
        for library in sorted(libraries)
        if not any(library.replace(".", "_") in scope.replace(".", "_") for scope in scopes)
    ]
