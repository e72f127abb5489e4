"""The passages that goldens are written from, in an order that spreads any number of them over the material."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, digest
from spanscore_collector.store import Selection, Store
from spanscore_scorer.generating.documents import read_documents
from spanscore_scorer.judging.transcript import shown

PASSAGE_CHARS = 2400
MOST_TRACES = 20_000

_FEWEST_CHARS = 20
# The longest stretch that fits, ending at a paragraph if it can, else at a line, a sentence or a word.
_PIECE = re.compile(
    rf"(?s).{{1,{PASSAGE_CHARS}}}\Z|"
    + "|".join(
        rf".{{{PASSAGE_CHARS // 3},{PASSAGE_CHARS}}}{end}" for end in (r"\n(?=#)", r"\n\n", r"\n", "[.。]", " ", "")
    )
)
_HEADING = re.compile(r"^#{1,6} +(\S.{0,120})", re.M)


class Source(NamedTuple):
    text: str
    title: str
    """What the text is about, as far as is known: its document and heading, or the call that returned it."""
    metadata: dict[str, str]
    is_document: bool = True
    asked: str | None = None
    """What a real user asked when it was looked up."""

    @property
    def id(self) -> str:
        return digest(" ".join(self.text.split()).encode(errors="replace"))[:12]


def sources_in_documents(path: str | os.PathLike[str]) -> list[Source]:
    """From a folder, at any depth, or from one file."""
    groups = [list(_passages(name, text)) for name, text in read_documents(Path(path))]
    if not (sources := _spread(groups)):
        raise SpanscoreError(f"{path} has no text to write goldens from: no document has {_FEWEST_CHARS} characters")
    return sources


def sources_in_traces(store: Store, selection: Selection) -> list[Source]:
    """What retrievers and tools returned. The application's own answers are no source: they may be the fault."""
    condition, params = selection.sql()
    query = f"SELECT trace_id, user_id FROM traces WHERE {condition} ORDER BY start_time DESC LIMIT {MOST_TRACES}"
    with store.read() as con:
        users = dict(con.execute(query, params).fetchall())
    if not users:
        raise SpanscoreError(f"no trace in {store.path} matches, so there is nothing to write goldens from")
    by_origin: dict[str | None, dict[str, Source]] = {}
    for case, _ in chain.from_iterable(store.cases(Selection(trace_ids=list(users)))):
        ids = {"source_trace_id": case.trace_id, "source_session_id": case.session_id, "source_user_id": users[case.id]}
        for tool, source in _looked_up(case, {key: value for key, value in ids.items() if value}):
            by_origin.setdefault(tool, {}).setdefault(source.id, source)
    if not (sources := _spread([list(group.values()) for group in by_origin.values()])):
        raise SpanscoreError(f"the matching traces hold no retrieved text or tool result of {_FEWEST_CHARS} characters")
    return sources


def _passages(name: str, text: str) -> Iterator[Source]:
    heading = ""
    for piece in _PIECE.findall(text):
        yield Source(piece.strip(), f"{name}: {heading}" if heading else name, {"source_document": name})
        heading = (_HEADING.findall(piece) or [heading])[-1]


def _looked_up(case: Case, ids: dict[str, str]) -> Iterator[tuple[str | None, Source]]:
    asked = case.input and case.input[:500]
    for chunk in case.chunks:
        for piece in _PIECE.findall(chunk.text or ""):
            yield None, Source(piece.strip(), "a retrieved document", ids, asked=asked)
    for call in case.tools_called or ():
        # Part of a record may say the opposite of the whole.
        is_whole = not call.cut and len(result := shown(call.result)) <= 4 * PASSAGE_CHARS
        if is_whole and call.result is not None and not (call.error or call.generated):
            text = f"{call.name} {shown(call.arguments)[:500]}\n{result}"
            if len(result) >= _FEWEST_CHARS:
                yield call.name, Source(text, "a tool's call and result", ids, is_document=False, asked=asked)


def _spread(groups: list[list[Source]]) -> list[Source]:
    """One from each group in turn, shuffled by their digests so that the same material gives the same order."""
    places = (
        (rank, source.id, source)
        for group in groups
        for rank, source in enumerate(sorted(group, key=attrgetter("id")))
        if len(source.text) >= _FEWEST_CHARS
    )
    return list({key: source for _, key, source in sorted(places, key=itemgetter(0, 1))}.values())
