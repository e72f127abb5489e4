"""“Add to dataset”: a recorded case becomes a golden."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

from msgspec import Struct
from starlette.responses import RedirectResponse, Response

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Connection, Selection, Store
from spanscore_console.web.golden_form import as_golden, typed_in
from spanscore_console.web.params import Params, read_params, url
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import dataset_kinds
from spanscore_scorer.datasets import add_to_dataset, goldens_from_traffic, pull_dataset, replace_golden, same_input
from spanscore_scorer.goldens import AnyGolden, ConversationalGolden, golden_fields, golden_ids

_NEWS = {"added": "Added to", "updated": "Its expectations were changed in", "known": "This question was already in"}
_EXPECTATIONS = {"expected_output", "expected_outcome", "expected_tools"}


class Source(Struct, kw_only=True):
    trace_id: str
    conversation: bool = False
    """Take the whole session that the trace belongs to."""
    span: str | None = None
    """The one to come back to."""


class Offer(NamedTuple):
    """What the form shows."""

    source: Source
    names: list[str]
    """The datasets that it could join."""
    typed: Params
    error: str | None = None
    news: tuple[str, str, str | None] | None = None
    """What was just done, to which dataset, and the golden's id."""


def offer(con: Connection, params: Params, *, trace_id: str, conversation: bool = False) -> Offer:
    kinds = dataset_kinds(con)
    names = dataset_names(kinds, conversation)
    news = ((words, params[key], params.get("golden")) for key, words in _NEWS.items() if params.get(key) in kinds)
    source = Source(trace_id=trace_id, conversation=conversation, span=params.get("span"))
    return Offer(source, names, {"name": names[0]}, news=next(news, None))


def dataset_names(kinds: Mapping[str, bool | None], conversation: bool) -> list[str]:
    """Those that such a case could join, or else a new one."""
    stem = "conversations" if conversation else "regressions"
    unused = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}") not in kinds)
    return [name for name, kind in kinds.items() if kind in (conversation, None)] or [unused]


def add(store: Store, params: Params) -> Page | Response:
    source, name = read_params(params, Source), params.get("name", "").strip()
    try:
        golden = _golden_of(store, source, params)
        news, golden_id = _join(store, name, golden)
    except SpanscoreError as error:
        with store.read(drain=False) as con:
            refused = offer(con, params, trace_id=source.trace_id, conversation=source.conversation)
        return Page("addition.html", {"addition": refused._replace(typed=params, error=str(error))}, 400)
    done = {news: name, "golden": golden_id}
    if source.conversation:
        return RedirectResponse(url("/conversation", id=golden.metadata["source_session_id"], **done), 303)
    return RedirectResponse(url(f"/traces/{quote(source.trace_id)}", span=source.span, **done), 303)


def _golden_of(store: Store, source: Source, params: Params) -> AnyGolden:
    """What was typed goes before what happened."""
    selection = Selection(trace_ids=[source.trace_id])
    found = goldens_from_traffic(
        store, selection, conversations=source.conversation, as_expected="as_expected" in params
    )
    if not (goldens := list(found)):
        raise SpanscoreError("the question was not recorded whole, so it cannot become a golden")
    return as_golden(golden_fields(goldens[0]) | typed_in(params))


def _join(store: Store, name: str, golden: AnyGolden) -> tuple[str, str | None]:
    """A question that the dataset has already takes the new expectations."""
    check_kind(store, name, [golden])
    dataset, added = add_to_dataset(name, [golden], db=store)
    if (stored := dataset.goldens[-1] if added else same_input(dataset, golden)) is None:
        return "known", None
    golden_id = golden_ids(dataset)[dataset.goldens.index(stored)]
    expected = {key: value for key, value in golden_fields(golden).items() if key in _EXPECTATIONS}
    if added or not expected:
        return "added" if added else "known", golden_id
    revised = replace_golden(name, stored, as_golden(golden_fields(stored) | expected), db=store)
    return "known" if revised.version == dataset.version else "updated", golden_id


def check_kind(store: Store, name: str, goldens: Sequence[AnyGolden]) -> None:
    """An application that answers single questions cannot be run on a dataset that has a conversation."""
    with store.read(drain=False) as con:
        if dataset_kinds(con).get(name) is None:
            return
    held = {type(golden) for golden in pull_dataset(name, db=store)}
    if not held.issuperset(map(type, goldens)):
        kinds = (
            ("conversations", "a single question")
            if ConversationalGolden in held
            else ("single questions", "a conversation")
        )
        raise SpanscoreError("{} holds {}, and one run cannot also play {}: choose another name".format(name, *kinds))
