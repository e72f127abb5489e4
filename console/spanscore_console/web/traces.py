"""The list of traces."""

from spanscore_collector.store import Store
from spanscore_console.web.filters import Filters
from spanscore_console.web.rendering import Page, Params, read_params
from spanscore_scorer.browse import PAGE_ROWS, filter_choices, find_traces


def page(store: Store, params: Params) -> Page:
    filters = read_params(params, Filters)
    with store.read() as con:
        rows = find_traces(con, filters)
        choices = filter_choices(con, filters)
    values = {"filters": filters, "rows": rows[:PAGE_ROWS], "more": len(rows) > PAGE_ROWS, "choices": choices}
    return Page("traces.html", values)
