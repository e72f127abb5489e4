"""The list of traces."""

from spanscore_collector.store import Store
from spanscore_console.web.filters import read_filters
from spanscore_console.web.params import Params
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import filter_choices, find_traces


def page(store: Store, params: Params) -> Page:
    with store.read() as con:
        filters = read_filters(con, params)
        values = {"filters": filters, "listing": find_traces(con, filters), "choices": filter_choices(con, filters)}
    return Page("traces.html", values)
