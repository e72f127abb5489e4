"""People's verdicts: the buttons beside a score, and a queue that keeps the score back until it is answered."""

import re
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore_collector.store import Connection, Store
from spanscore_console.web.rendering import Page, Params, read_params, url
from spanscore_scorer.browse import count_labelled, metric_settings, read_case
from spanscore_scorer.labelling import (
    Label,
    Pool,
    default_labeller,
    labels_of,
    next_cases,
    pools,
    question_for,
    save_labels,
)
from spanscore_scorer.results import stored_score

LABELLER_COOKIE = "spanscore_labeller"
_A_YEAR = 365 * 24 * 3600
_CASE_PAGE = re.compile(r"/(traces/[0-9a-f]{32}|conversation\?id=[!-~]+)")


class Answer(Struct):
    case_id: str
    metric: str
    passed: bool | Literal["skip"]
    digest: str | None = None
    """Of the case as it was shown."""
    note: str | None = None
    method: str | None = None
    back: str | None = None
    """The page of the case. Without it, the answer was given in the queue."""


def labeller(params: Params) -> str:
    return params.get("labeller", "").strip() or default_labeller()


def own_labels(con: Connection, params: Params, case_ids: Sequence[str]) -> dict[tuple[str, str], bool | None]:
    """What the reader has said of these cases as they are now, by case and metric."""
    mine = (label for label in labels_of(con, case_ids) if label.labeller == labeller(params) and not label.stale)
    return {(label.case_id, label.metric): label.passed for label in mine}


def queue(store: Store, params: Params) -> Page:
    with store.read() as con:
        sizes = pools(con)
        asked = (pool for pool in sizes if params.get("metric", pool.metric) == pool.metric)
        pool = next((pool for pool in asked if params.get("method", pool.method) == pool.method), None)
        values: dict[str, Any] = {"sizes": sizes, "pool": pool, "labeller": labeller(params)}
        if pool:
            values |= {"labelled": count_labelled(con, pool.metric), "last": _revealed(con, params, pool)}
            values |= _next_question(con, pool)
    return Page("labels.html", values)


def _next_question(con: Connection, pool: Pool) -> dict[str, Any]:
    for draw in next_cases(con, pool):
        settings = metric_settings(con, draw.case_id, draw.metric, draw.method)
        case = read_case(con, draw.case_id, is_conversation=draw.conversation)
        return {"draw": draw, "case": case, "question": question_for(draw.metric, settings)}
    return {"draw": None}


def _revealed(con: Connection, params: Params, pool: Pool) -> dict[str, Any] | None:
    """The score of the case just answered. It stays hidden unless the reader's own verdict is stored."""
    case_id = params.get("answered")
    mine = own_labels(con, params, [case_id]).get((case_id, pool.metric)) if case_id else None
    if mine is None:
        return None
    score = stored_score(con, str(case_id), pool.metric, pool.method)
    return {"mine": mine, "score": score} if score else None


def save(store: Store, params: Params) -> Response:
    answer = read_params(params, Answer)
    label = Label(
        case_id=answer.case_id,
        metric=answer.metric,
        passed=None if answer.passed == "skip" else answer.passed,
        labeller=labeller(params),
        note=answer.note,
        chosen="picked" if answer.back else "queue",
        case_digest=answer.digest,
    )
    with store.write() as con:
        save_labels(con, [label])
    if answer.back and _CASE_PAGE.fullmatch(answer.back):
        onward = f"{answer.back}#scores"
    else:
        onward = url("/labels", metric=answer.metric, method=answer.method, answered=answer.case_id)
    response = RedirectResponse(onward, 303)
    response.set_cookie(LABELLER_COOKIE, quote(label.labeller), _A_YEAR, httponly=True)
    return response
