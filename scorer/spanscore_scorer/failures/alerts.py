"""Posts each cause to a webhook when it is first found, and again if it comes back."""

from collections.abc import Sequence

from msgspec import json, to_builtins

from spanscore_collector.case import digest
from spanscore_collector.store import Store
from spanscore_scorer.failures.records import COLUMNS, Cause
from spanscore_scorer.trends.webhooks import check_webhook, post
from spanscore_scorer.wording import counted, percent

MOST_AT_ONCE = 20
_FEWEST_CASES = 3
_SURE_STAGES = ("application", "tool_execution")
"""One crash or hidden error is news. One claim or thumbs-down may be a false alarm, and may yet join another cause."""


def announce_causes(store: Store, causes: Sequence[Cause], url: str, *, scope: str | None = None) -> list[Cause]:
    """Returns those that were sent: the largest that the address has not yet accepted. A refusal raises.

    `scope` is the condition by which the traffic was chosen.
    """
    check_webhook(url)
    watch = digest(json.encode([url, scope, "causes"]))
    with store.read(drain=False) as con:
        rows = con.execute("SELECT place FROM announced_drops WHERE watch = ?", [watch]).fetchall()
    told = {place for (place,) in rows}
    due = [cause for cause in causes if _is_news(cause) and _marks(cause) - told]
    for cause in due[:MOST_AT_ONCE]:
        fields = to_builtins({name: getattr(cause, name) for name in COLUMNS})
        post(url, _message(cause), {"event": "cause", **fields, "where": scope})
        with store.write(drain=False) as con:
            con.execute("INSERT INTO announced_drops SELECT ?, unnest(?), now()", [watch, sorted(_marks(cause) - told)])
    return due[:MOST_AT_ONCE]


def _is_news(cause: Cause) -> bool:
    is_sure = cause.count >= _FEWEST_CASES or cause.stage in _SURE_STAGES
    return is_sure and cause.status != "gone" and not cause.assorted


def _marks(cause: Cause) -> set[str]:
    return {cause.id, f"{cause.id} {cause.back_since.isoformat()}"} if cause.back_since else {cause.id}


def _message(cause: Cause) -> str:
    news = "A cause of failure is back" if cause.back_since else "New cause of failure"
    share = "" if cause.share is None else f", {percent(cause.share)} of traffic"
    place = f", concentrated in {cause.concentrated_in}" if cause.concentration else ""
    return f"{news}: {cause.title}. {counted(cause.count, 'case')}{share}{place}. See: spanscore failures {cause.id}"
