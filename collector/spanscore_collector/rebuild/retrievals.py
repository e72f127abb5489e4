"""The retrievals that were made, each once however many spans recorded it.

The texts that a reranker returns replace the searches that fed it. A reranker is an OpenInference RERANKER span, or a
step or retriever with "rerank" in its name.
"""

from collections.abc import Hashable, Sequence

from spanscore import conventions
from spanscore_collector.case import Retrieval
from spanscore_collector.dialects.step import Step
from spanscore_collector.dialects.values import as_text
from spanscore_collector.rebuild.duplicate_spans import without_duplicates
from spanscore_collector.rebuild.plain_text import question_in
from spanscore_collector.rebuild.tree import chronological

_MAX_RERANKED = 16


class Search:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.chunks = step.documents()
        self.query = step.label("query") or question_in(step.input())

    @property
    def has_text(self) -> bool:
        return any(chunk.text is not None for chunk in self.chunks or ())

    def signs(self) -> list[Hashable]:
        return [tuple(chunk.text for chunk in self.chunks)] if self.chunks and self.has_text else []

    def agrees_with(self, other: "Search") -> bool:
        return not (self.query and other.query) or self.query == other.query

    def absorb(self, other: "Search") -> None:
        other.step.kind = "step"
        self.query = self.query or other.query

    def as_retrieval(self) -> Retrieval:
        step = self.step
        return Retrieval(
            self.chunks,
            self.query,
            step.span.name.removeprefix("retrieval "),
            step.span.span_id,
            step.failed(),
            step.start,
            step.end,
            step.cut_output or bool(step.span.dropped_attributes),
            step.agent,
        )


def find_retrievals(steps: list[Step], plain_steps: Sequence[Step]) -> list[Retrieval]:
    """In order of start. `steps` are the retriever spans, parents first.

    Of nested retrievers the outermost that has the text counts, as it is what the application was given.
    """
    searches: dict[Step, Search] = {}
    outer_of: dict[Step | None, Search] = {}
    for step in steps:
        search = Search(step)
        outer = outer_of.get(step.holder)
        if outer and (outer.has_text or outer.chunks == () or not (search.chunks or search.chunks == ())):
            outer.absorb(search)
            outer_of[step] = outer
            continue
        if outer:
            searches.pop(outer.step, None)
            search.absorb(outer)
        searches[step] = outer_of[step] = search
    ordered = list(searches.values())
    if len(ordered) > 1:
        ordered.sort(key=lambda search: chronological(search.step))
        ordered = without_duplicates(ordered, Search.signs)
    rerankers = [Search(step) for step in plain_steps if step.reranks() and step.holder not in outer_of]
    if rerankers or any(search.step.reranks() for search in ordered[1:]):
        ordered = _reranked(ordered, rerankers)
    return [search.as_retrieval() for search in ordered]


def attached_documents(steps: list[Step]) -> list[Retrieval]:
    """Those on an agent's or a model's span, where the search had no span of its own."""
    searches = [Search(step) for step in steps if conventions.RETRIEVAL_DOCUMENTS in step.attributes]
    if not searches:
        return []
    return [search.as_retrieval() for search in {tuple(search.signs()): search for search in searches}.values()]


def _reranked(searches: list[Search], rerankers: list[Search]) -> list[Search]:
    """Puts what a reranker kept in place of the searches that fed it, since the model never saw the rest."""
    kept: list[Search] = []
    for search in sorted(searches + rerankers, key=lambda search: search.step.end):
        step, fed = search.step, []
        if step.reranks() and (search.has_text or (search.chunks == () and "output" in step.layout.at)):
            given = as_text([step.input(), [chunk.text for chunk in search.chunks or ()]])
            recent = kept[-_MAX_RERANKED:]
            fed = [earlier for earlier in recent if earlier.step.end <= step.start and _is_quoted(earlier, given)]
            # One that returns scores or labels in place of the texts does not say what the model was given.
            fetched = {chunk.text for earlier in fed for chunk in earlier.chunks or ()}
            if fed and all(chunk.text in fetched for chunk in search.chunks or ()):
                kept[-_MAX_RERANKED:] = [earlier for earlier in recent if earlier not in fed]
                search.query = fed[0].query or search.query
                step.kind = "retriever"
        if step.kind == "retriever":
            kept.append(search)
    return sorted(kept, key=lambda search: chronological(search.step))


def _is_quoted(search: Search, json_text: str) -> bool:
    return any(chunk.text and as_text([chunk.text])[1:-1] in json_text for chunk in search.chunks or ())
