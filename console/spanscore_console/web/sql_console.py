"""The SQL console. Queries run in the store's sandbox, never in the server's own process."""

from io import StringIO
from typing import Any

from starlette.responses import Response

from spanscore_collector.store import FIRST_QUERY, Limits, Store, StoreError, describe, recipes, run_query
from spanscore_console.rows import write_rows
from spanscore_console.web.rendering import Page, Params

ON_SCREEN = Limits(cell_characters=2000, total_characters=2**20)
IN_A_FILE = Limits(rows=100_000, cell_characters=2**20)


def page(store: Store, params: Params) -> Page:
    return _console(store, _query(params) or FIRST_QUERY)


def run(store: Store, params: Params) -> Page:
    sql = _query(params)
    try:
        answer = run_query(store, sql, ON_SCREEN)
    except StoreError as error:
        return _console(store, sql, error=str(error))
    return _console(store, sql, answer=answer)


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


def _console(store: Store, sql: str, **result: Any) -> Page:
    with store.read(drain=False) as con:
        relations = describe(con)
    values = {"sql": sql, "relations": relations, "recipes": recipes(), "limits": ON_SCREEN}
    return Page("sql.html", {**values, "answer": None, "error": None, **result})
