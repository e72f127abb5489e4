"""How well each metric agrees with people's labels: what `spanscore calibrate` prints."""

from starlette.responses import RedirectResponse, Response

from spanscore_collector.store import Store
from spanscore_console.terminal.calibration import account_of
from spanscore_console.web.params import Params
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import is_large
from spanscore_scorer.labelling import check_store, count_unused, record_checks


def page(store: Store, params: Params) -> Page:
    with store.read() as con:
        is_whole = "wait" in params or not is_large(con)
        checks, unused = check_store(con, correct=is_whole), count_unused(con)
        drifts = record_checks(con, checks, dry_run=True)
    accounts = [(check, account_of(check, since)) for check, since in zip(checks, drifts, strict=True)]
    return Page(
        "agreement.html", {"accounts": accounts, "unused": unused, "kept": "kept" in params, "is_whole": is_whole}
    )


def keep(store: Store, params: Params) -> Response:
    with store.read() as con:
        checks = check_store(con)
    with store.write() as con:
        record_checks(con, checks)
    return RedirectResponse("/labels/agreement?kept=true", 303)
