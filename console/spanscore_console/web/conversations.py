"""The list of conversations, and one of them as a transcript."""

from msgspec import Struct

from spanscore_collector.store import Store
from spanscore_console.web.filters import Filters
from spanscore_console.web.labelling import own_labels
from spanscore_console.web.rendering import Page, Params, read_params
from spanscore_scorer.browse import (
    PAGE_ROWS,
    PageNumber,
    dataset_names,
    filter_choices,
    find_conversations,
    read_transcript,
)


class Wanted(Struct):
    id: str
    page: PageNumber | None = None


def listing(store: Store, params: Params) -> Page:
    filters = read_params(params, Filters)
    with store.read() as con:
        rows = find_conversations(con, filters)
        choices = filter_choices(con, filters)
    values = {"filters": filters, "rows": rows[:PAGE_ROWS], "more": len(rows) > PAGE_ROWS, "choices": choices}
    return Page("conversations.html", values)


def transcript(store: Store, params: Params) -> Page:
    wanted = read_params(params, Wanted)
    with store.read() as con:
        shown = read_transcript(con, wanted.id, wanted.page)._asdict()
        values = {"labels": own_labels(con, params, [wanted.id]), "datasets": dataset_names(con), "params": params}
    return Page("conversation.html", shown | values)
