"""The causes of failures: all of them, the largest for the overview, and one with its cases."""

from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

from msgspec import Meta, Struct, structs
from starlette.responses import RedirectResponse, Response

from spanscore.errors import NotFound, SpanscoreError
from spanscore_collector.store import Store
from spanscore_console.web import charts
from spanscore_console.web.additions import check_kind, dataset_names
from spanscore_console.web.causes import Found, causes_in
from spanscore_console.web.charts import Chart
from spanscore_console.web.filters import Filters, read_filters
from spanscore_console.web.formats import compact, percent
from spanscore_console.web.params import Params, read_params
from spanscore_console.web.rendering import Page
from spanscore_console.web.window import Window, find_window
from spanscore_scorer.browse import dataset_kinds, examples_of, find_cases_of, page_of
from spanscore_scorer.datasets import add_to_dataset, goldens_from_failures
from spanscore_scorer.failures import Cause, find_cause, varied_cases
from spanscore_scorer.wording import counted

CAUSES_A_PAGE = 20
EXAMPLES = 3


class Picking(Struct):
    failure_id: str
    name: str = ""
    count: Annotated[int, Meta(ge=1, le=100)] = 5


class Added(Struct):
    added: str | None = None
    new: int = 0
    known: int = 0


class Card(NamedTuple):
    cause: Cause
    chart: Chart
    names: list[str]
    """For a dataset of its cases; see `dataset_names`."""


def listing(store: Store, params: Params) -> Page:
    asked, window = _asked(store, params)
    if window is None:
        return Page("failures.html", {"asked": asked, "window": None})
    causes, is_whole = causes_in(store, asked, window, wait="wait" in params)
    shown = page_of(causes, asked.page, CAUSES_A_PAGE)
    with store.read(drain=False) as con:
        examples = examples_of(con, [cause.id for cause in shown.rows], window.filters, EXAMPLES)
        kinds = dataset_kinds(con)
    values = {"asked": asked, "window": window, "listing": shown, "cases": sum(cause.count for cause in causes)}
    cards = [_card(cause, window, kinds) for cause in shown.rows]
    return Page("failures.html", {**values, "cards": cards, "examples": examples, "is_whole": is_whole})


def top(store: Store, params: Params) -> Page:
    """The overview's part, for when it has not waited for the whole."""
    asked, window = _asked(store, params)
    found = causes_in(store, asked, window, wait=True) if window else Found([])
    return Page("parts/top_causes.html", {"asked": asked, "found": found})


def page(store: Store, params: Params) -> Page:
    asked, window = _asked(store, params)
    if window is None:
        raise NotFound("there is no production traffic, so nothing has failed in it")
    causes, is_whole = causes_in(store, asked, window, wait="wait" in params)
    if not (cause := next((cause for cause in causes if cause.id == params["failure_id"]), None)):
        every, selection = window.buckets.width, window.filters.selection
        cause, is_whole = find_cause(store, params["failure_id"], selection, until=window.end, every=every), True
    with store.read(drain=False) as con:
        cases = find_cases_of(con, cause.id, structs.replace(window.filters, page=asked.page))
        kinds = dataset_kinds(con)
    news = read_params(params, Added)
    values = {"asked": asked, "window": window, "card": _card(cause, window, kinds), "listing": cases}
    return Page("failure.html", {**values, "is_whole": is_whole, "news": news if news.added in kinds else None})


def add(store: Store, params: Params) -> Page | Response:
    """A varied few of a cause's cases become goldens, as with `spanscore dataset add --failure`."""
    asked, window = _asked(store, params)
    try:
        picking = read_params(params, Picking)
        name, filters = picking.name.strip(), window.filters if window else asked
        cases = varied_cases(store, picking.failure_id, picking.count, filters.selection, until=filters.end)
        if not (goldens := goldens_from_failures(store, cases)):
            raise SpanscoreError("no question of this cause was recorded whole, so none can become a golden")
        check_kind(store, name, goldens)
        _, new = add_to_dataset(name, goldens, db=store)
    except SpanscoreError as error:
        refused: dict[str, Any] = {"asked": asked, "failure_id": params["failure_id"], "typed": params}
        return Page("picking.html", {**refused, "error": str(error)}, 400)
    done = asked.link(f"/failures/{quote(picking.failure_id)}", added=name, new=new, known=len(goldens) - new)
    return RedirectResponse(done, 303)


def _asked(store: Store, params: Params) -> tuple[Filters, Window | None]:
    with store.read() as con:
        asked = read_filters(con, params)
        return asked, find_window(con, asked)


def _card(cause: Cause, window: Window, kinds: dict[str, bool | None]) -> Card:
    columns = []
    for start, cases, share in cause.over_time:
        if cases and start in window.buckets.starts:
            says = counted(cases, "case") + ("" if share is None else f", {percent(share)} of traffic")
            columns.append(window.column(start, says, path=f"/failures/{cause.id}", source=None))
    by_start = {period.start: period.count for period in cause.over_time}
    counts = [by_start.get(start) for start in window.buckets.starts]
    chart = charts.amounts(window.buckets, {"errors": counts}, columns, show=compact, bars=True)
    return Card(cause, chart, dataset_names(kinds, cause.conversations))
