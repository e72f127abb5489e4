"""The SQL console. Queries run in the store's sandbox, never in the server's own process."""

import re
import secrets
import time
from collections import deque
from io import StringIO
from typing import Any, NamedTuple

from starlette.responses import RedirectResponse, Response

from spanscore_collector.store import FIRST_QUERY, Limits, Store, StoreError, describe, recipes, run_query
from spanscore_console.rows import write_rows
from spanscore_console.web.params import Params, url
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import stored_ids

ON_SCREEN = Limits(cell_characters=2000, total_characters=2**20)
IN_A_FILE = Limits(rows=100_000, cell_characters=2**20)
KEPT_RESULTS, KEPT_SECONDS = 20, 3600
LONGEST_IN_AN_ADDRESS = 4000
LONGEST_ID = 200

_TRACE_ID = re.compile(r"\b([0-9a-f]{32})\b")


class _Result(NamedTuple):
    """It has an address of its own, so that Back shows the same rows, and yet no link can run a query."""

    key: str
    sql: str
    outcome: dict[str, Any]
    file: int
    """Erasing traces makes a new database file, which ends the results that may quote them."""
    expiry: float


_results: deque[_Result] = deque(maxlen=KEPT_RESULTS)


def page(store: Store, params: Params) -> Page:
    wanted = (params.get("result"), store.path.stat().st_ino) if "result" in params else None
    for kept in _results.copy():
        if (kept.key, kept.file) == wanted and time.monotonic() < kept.expiry:
            return _console(store, kept.sql, **kept.outcome)
    return _console(store, _query(params) or FIRST_QUERY, expired=wanted is not None)


def run(store: Store, params: Params) -> Response:
    sql, key = _query(params), secrets.token_urlsafe(12)
    try:
        outcome: dict[str, Any] = {"answer": run_query(store, sql, ON_SCREEN)}
    except StoreError as error:
        outcome = {"error": str(error)}
    _results.append(_Result(key, sql, outcome, store.path.stat().st_ino, time.monotonic() + KEPT_SECONDS))
    address = url("/sql", result=key, q=sql)
    return RedirectResponse(address if len(address) <= LONGEST_IN_AN_ADDRESS else url("/sql", result=key), 303)


def download(store: Store, params: Params) -> Page | Response:
    sql = _query(params)
    try:
        answer = run_query(store, sql, IN_A_FILE)
    except StoreError as error:
        return _console(store, sql, error=str(error))
    if answer.rows_cut or answer.cells_cut:  # nothing in a file would show that it is not whole
        advice = "The result is too large to download here. Narrow it, or use `spanscore sql --format csv`."
        return _console(store, sql, error=advice)
    text = StringIO()
    write_rows(answer.columns, answer.rows, "csv", text)
    headers = {"Content-Disposition": 'attachment; filename="spanscore.csv"'}
    return Response(text.getvalue(), headers=headers, media_type="text/csv")


def _query(params: Params) -> str:
    recipe = recipes().get(params.get("recipe", ""))
    return recipe.sql.strip() if recipe else params.get("q", "").replace("\r\n", "\n")


def _console(store: Store, sql: str, **news: Any) -> Page:
    answer = news.get("answer")
    texts = {cell for row in (answer.rows if answer else ()) for cell in row if isinstance(cell, str)}
    candidates = {text for text in texts if len(text) <= LONGEST_ID}.union(*map(_TRACE_ID.findall, texts))
    with store.read(drain=False) as con:
        relations, (traces, sessions) = describe(con), stored_ids(con, candidates)
    values = {"sql": sql, "answer": answer, "relations": relations, "recipes": recipes(), "limits": ON_SCREEN}
    links = {"traces": traces, "sessions": sessions, "around_ids": _TRACE_ID.split}
    return Page("sql.html", {**values, **links, "error": None, "expired": False, **news})
