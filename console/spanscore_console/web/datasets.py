"""The datasets of goldens, and the button that adds a recorded case to one."""

from urllib.parse import quote

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store
from spanscore_console.web.filters import Filters
from spanscore_console.web.rendering import Page, Params, read_params, url
from spanscore_scorer.browse import PAGE_ROWS, dataset_versions, read_dataset
from spanscore_scorer.datasets import add_to_dataset, goldens_from_traffic


class Addition(Struct):
    name: str
    trace_id: str
    conversation: bool = False
    """Take the whole session that the trace belongs to."""
    as_expected: bool = False


def listing(store: Store, params: Params) -> Page:
    with store.read() as con:
        return Page("datasets.html", {"rows": dataset_versions(con, latest_only=True)})


def page(store: Store, params: Params) -> Page:
    filters = read_params(params, Filters)
    with store.read() as con:
        dataset, versions, rows = read_dataset(con, params["name"], filters)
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
