"""A list's filters are all in its address, so a view can be shared, and a chart can link to one."""

from msgspec import structs, to_builtins

from spanscore_console.web.rendering import url
from spanscore_scorer.browse import CaseFilters


class Filters(CaseFilters, frozen=True, omit_defaults=True):
    @property
    def chosen(self) -> dict[str, object]:
        values: dict[str, object] = to_builtins(structs.replace(self, page=1))
        return values

    def link(self, path: str, **changes: object) -> str:
        return url(path, **(self.chosen | changes))
