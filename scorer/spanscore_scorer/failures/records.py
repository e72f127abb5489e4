"""A cause and its cases, as users hold them."""

from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from spanscore_scorer.tabular import Table

if TYPE_CHECKING:
    import pandas

Status = Literal["new", "growing", "gone", "back", "steady"]

COLUMNS = (
    *("id", "title", "count", "share", "low", "high", "first_seen", "last_seen", "status", "concentrated_in"),
    *("stage", "agent", "tool", "metric", "conversations", "thumbs_down"),
)
"""Those of a cause in every table."""


class Concentration(NamedTuple):
    dimension: str
    """"version" or "metadata.KEY", as `--by` takes it."""
    value: str
    share: float
    """Of the cause's cases, those that have this value."""
    share_elsewhere: float
    """The same of all other traffic."""

    def describe(self) -> str:
        return f"{self.dimension} = {self.value}"


class Period(NamedTuple):
    start: datetime
    count: int  # type: ignore[assignment]
    share: float | None
    """None if none of the period's traffic was checked."""


class Cause(Struct, frozen=True, kw_only=True):
    """A group of cases that failed in the same way."""

    id: str
    title: str
    count: int
    share: float | None = None
    """Of traffic, weighted, with its 95% interval. None if no sample drew any of its cases."""
    low: float | None = None
    high: float | None = None
    first_seen: datetime
    last_seen: datetime
    """These two and the status look back beyond the selection's start."""
    status: Status = "steady"
    concentration: Concentration | None = None
    stage: str
    """A stage, "application" for a crash, "feedback" for a thumbs-down that nothing explains, or "none"."""
    agent: str | None = None
    tool: str | None = None
    metric: str | None = None
    """The one that finds most of its cases."""
    conversations: bool = False
    thumbs_down: int = 0
    assorted: bool = False
    """Its cases have the stage, agent and tool in common, and nothing more."""
    back_since: datetime | None = None
    over_time: tuple[Period, ...] = ()
    """Each period that has traffic, oldest first, if periods were asked for."""

    @property
    def concentrated_in(self) -> str | None:
        return self.concentration.describe() if self.concentration else None


class Causes(list[Cause]):
    """A list, the largest first, that also shows as a table."""

    def table(self) -> Table:
        return Table(COLUMNS, list(map(attrgetter(*COLUMNS), self)))

    def to_pandas(self) -> "pandas.DataFrame":
        return self.table().to_pandas()

    def _repr_html_(self) -> str | None:
        return self.table().to_html() or None


class FailedCase(Struct, frozen=True, gc=False):
    case_id: str
    trace_id: str | None
    """None for a conversation."""
    session_id: str | None
    start_time: datetime
    turn: int | None
    metric: str | None
    reason: str
    span_id: str | None
    """The one to blame."""
    input: str | None
    """The start of the question."""
    thumbs_down: bool
    comment: str | None
