"""The retrievals that were made, each once however many spans recorded it."""

from collections.abc import Hashable

from spanscore_collector.case import Retrieval
from spanscore_collector.dialects.step import Step
from spanscore_collector.rebuild.plain_text import question_in
from spanscore_collector.rebuild.tree import chronological
from spanscore_collector.rebuild.twins import without_twins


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
        )


def find_retrievals(steps: list[Step]) -> list[Retrieval]:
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
    ordered = sorted(searches.values(), key=lambda search: chronological(search.step))
    return [search.as_retrieval() for search in without_twins(ordered, Search.signs)]
