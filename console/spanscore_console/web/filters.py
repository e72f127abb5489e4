"""A list's filters are all in its address, so a view can be shared, and a chart can link to one."""

from msgspec import structs, to_builtins

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Connection
from spanscore_console.web.params import BadParam, Params, read_params, url
from spanscore_scorer.browse import CaseFilters, has_version


class Filters(CaseFilters, frozen=True, omit_defaults=True):
    @property
    def chosen(self) -> dict[str, object]:
        values: dict[str, object] = to_builtins(structs.replace(self, page=1))
        return values

    def link(self, path: str, **changes: object) -> str:
        return url(path, **(self.chosen | changes))


def read_filters(con: Connection, params: Params) -> Filters:
    """Refuses those that could match nothing, as an empty list would look like a lack of traffic."""
    filters, times = read_params(params, Filters), []
    for name, end in ("since", "start"), ("until", "end"):
        try:
            times.append(getattr(filters, end))
        except SpanscoreError as error:
            raise BadParam(name, str(error)) from error
    if all(times) and times[0] >= times[1]:
        raise BadParam("until", f"the end, {filters.until}, is not after the start")
    if filters.service and filters.version and not has_version(con, filters.service, filters.version):
        raise BadParam("version", f"the service {filters.service} has no version {filters.version}")
    return filters
