"""People's verdicts: the buttons beside a score, and a queue that keeps the score back until it is answered."""

import re
import secrets
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import quote

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore.errors import NotFound
from spanscore_collector.store import Connection, Store
from spanscore_console.web.params import Params, read_params, url
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import PageNumber, count_labelled, find_labels, labellers, read_case
from spanscore_scorer.labelling import (
    Label,
    Pool,
    StoredLabel,
    check_name,
    labels_of,
    next_cases,
    pools,
    question_for,
    remove_label,
    rename_labeller,
    save_labels,
)
from spanscore_scorer.results import stored_score

LABELLER_COOKIE = "spanscore_labeller"
_A_YEAR = 365 * 24 * 3600
_MADE_UP = re.compile(r"reviewer-[0-9a-f]{6}")
_OWN_PAGE = re.compile(r"/(traces/[0-9a-f]{32}|conversation|labels/given)(\?[!-~]*)?")


class Target(Struct, kw_only=True):
    case_id: str
    metric: str
    method: str | None = None
    back: str | None = None
    """The page to return to. Without it, that is the queue."""


class Answer(Target, kw_only=True):
    passed: bool | Literal["skip"]
    digest: str | None = None
    """Of the case as it was shown."""
    note: str | None = None
    had_note: bool = False
    """The form showed one, so an empty field erases it."""


class Given(Struct):
    by: str | None = None
    metric: str | None = None
    page: PageNumber = 1


def new_labeller() -> str:
    """Each browser has a name of its own from the start, so that two people never pass for one."""
    return f"reviewer-{secrets.token_hex(3)}"


def remember(response: Response, name: str) -> None:
    response.set_cookie(LABELLER_COOKIE, quote(name), _A_YEAR, httponly=True)


def own_labels(con: Connection, params: Params, case_ids: Sequence[str]) -> dict[tuple[str, str], StoredLabel]:
    """What the reader has said of these cases as they are now, by case and metric."""
    mine = (label for label in labels_of(con, case_ids) if label.labeller == params["reader"] and not label.stale)
    return {(label.case_id, label.metric): label for label in mine}


def queue(store: Store, params: Params) -> Page | Response:
    """The case is in the address, so that Back and a reload ask about the same one."""
    with store.read() as con:
        sizes = pools(con)
        asked = (pool for pool in sizes if params.get("metric", pool.metric) == pool.metric)
        pool = next((pool for pool in asked if params.get("method", pool.method) == pool.method), None)
        values: dict[str, Any] = {"sizes": sizes, "pool": pool, "labeller": params["reader"], "case": None}
        if pool and "case" in params:
            values |= _question(con, params, pool)
        elif pool and (draws := next_cases(con, pool)):
            return RedirectResponse(_in_queue(pool.metric, pool.method, draws[0].case_id, params.get("answered")), 303)
        if pool:
            values |= {"labelled": count_labelled(con, pool.metric), "last": _last_answer(con, params, pool)}
    return Page("labels.html", values)


def _in_queue(metric: str, method: str | None, case: str | None, answered: str | None = None) -> str:
    return url("/labels", metric=metric, method=method, case=case, answered=answered)


def _question(con: Connection, params: Params, pool: Pool) -> dict[str, Any]:
    case_id = params["case"]
    if (score := stored_score(con, case_id, pool.metric, pool.method)) is None:
        raise NotFound(f"no case {case_id!r} is scored by {pool.metric}; it may have been pruned")
    return {
        "case": read_case(con, case_id, is_conversation=score.trace_id is None),
        "digest": score.case_digest,
        "question": question_for(pool.metric, score.settings),
        "mine": own_labels(con, params, [case_id]).get((case_id, pool.metric)),
    }


def _last_answer(con: Connection, params: Params, pool: Pool) -> dict[str, Any] | None:
    """Its score stays hidden unless the reader's own verdict is stored."""
    case_id = params.get("answered")
    if (mine := own_labels(con, params, [case_id]).get((case_id, pool.metric)) if case_id else None) is None:
        return None
    score = None if mine.passed is None else stored_score(con, mine.case_id, pool.metric, pool.method)
    return {"mine": mine, "score": score}


def given(store: Store, params: Params) -> Page:
    wanted = read_params(params, Given)
    by = wanted.by or params["reader"]
    with store.read() as con:
        values = {"listing": find_labels(con, by, wanted.metric, wanted.page), "labellers": labellers(con)}
    return Page("labels_given.html", {**values, "wanted": wanted, "by": by, "labeller": params["reader"]})


def save(store: Store, params: Params) -> Response:
    answer, name = read_params(params, Answer), params.get("labeller", "").strip() or params["reader"]
    label = Label(
        case_id=answer.case_id,
        metric=answer.metric,
        passed=None if answer.passed == "skip" else answer.passed,
        labeller=name,
        note=answer.note or ("" if answer.had_note else None),
        chosen="picked" if answer.back else "queue",
        case_digest=answer.digest,
    )
    with store.write() as con:
        _adopt(con, params["reader"], name)
        save_labels(con, [label])
    response = _onward(answer, _in_queue(answer.metric, answer.method, None, answer.case_id))
    remember(response, name)
    return response


def remove(store: Store, params: Params) -> Response:
    """Only the reader's own."""
    target = read_params(params, Target)
    with store.write() as con:
        remove_label(con, target.case_id, target.metric, params["reader"])
    return _onward(target, _in_queue(target.metric, target.method, target.case_id))


def rename(store: Store, params: Params) -> Response:
    name = params.get("labeller", "").strip()
    with store.write() as con:
        check_name("labeller", name)
        _adopt(con, params["reader"], name)
    response = RedirectResponse("/labels/given", 303)
    remember(response, name)
    return response


def _adopt(con: Connection, old: str, new: str) -> None:
    """Labels follow someone who gives their name for the first time. A later change of name is a change of person."""
    if old != new and _MADE_UP.fullmatch(old):
        rename_labeller(con, old, new)


def _onward(target: Target, otherwise: str) -> Response:
    is_own = target.back and _OWN_PAGE.fullmatch(target.back)
    return RedirectResponse(f"{target.back}#scores" if is_own else otherwise, 303)
