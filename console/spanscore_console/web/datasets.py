"""The datasets of goldens, and the button that adds a recorded case to one."""

from urllib.parse import quote

from duckdb import DuckDBPyConnection
from msgspec import Struct, json
from starlette.responses import RedirectResponse, Response

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store
from spanscore_console.trace_view import NotFound
from spanscore_console.web.filters import PAGE_ROWS, Filters
from spanscore_console.web.records import records
from spanscore_console.web.rendering import Page, Params, read_params, url
from spanscore_scorer.datasets.harvest import goldens_from_traffic
from spanscore_scorer.datasets.stored import add_to_dataset


class Addition(Struct):
    name: str
    trace_id: str
    conversation: bool = False
    """Take the whole session that the trace belongs to."""
    as_expected: bool = False


def dataset_names(con: DuckDBPyConnection) -> list[str]:
    query = "SELECT name FROM datasets GROUP BY name ORDER BY max(saved_at) DESC"
    return [name for (name,) in con.execute(query).fetchall()]


def listing(store: Store, params: Params) -> Page:
    with store.read() as con:
        query = "FROM datasets QUALIFY version = max(version) OVER (PARTITION BY name) ORDER BY name"
        return Page("datasets.html", {"rows": records(con, query)})


def page(store: Store, params: Params) -> Page:
    filters = read_params(params, Filters)
    with store.read() as con:
        versions = records(con, "FROM datasets WHERE name = ? ORDER BY version DESC", [params["name"]])
        dataset = next((one for one in versions if filters.version in (None, str(one.version))), None)
        if dataset is None:
            raise NotFound(f"no dataset {params['name']!r}{' of that version' if versions else ''}")
        query = f"FROM goldens WHERE dataset = ? AND version = ? ORDER BY position {filters.window}"
        rows = records(con, query, [dataset.name, dataset.version])
    for row in rows:
        row.golden = json.decode(row.golden)
    values = {"dataset": dataset, "versions": versions, "rows": rows[:PAGE_ROWS], "more": len(rows) > PAGE_ROWS}
    return Page("dataset.html", {**values, "filters": filters})


def add(store: Store, params: Params) -> Response:
    wanted = read_params(params, Addition)
    selection = Selection(trace_ids=[wanted.trace_id])
    found = goldens_from_traffic(store, selection, conversations=wanted.conversation, as_expected=wanted.as_expected)
    if not (goldens := list(found)):
        raise SpanscoreError("the question was not recorded whole, so it cannot become a golden")
    dataset, added = add_to_dataset(wanted.name.strip(), goldens, db=store)
    notice = {"added" if added else "known": dataset.name}
    if wanted.conversation:
        return RedirectResponse(url("/conversation", id=goldens[0].metadata["source_session_id"], **notice), 303)
    return RedirectResponse(url(f"/traces/{quote(wanted.trace_id)}", **notice), 303)
