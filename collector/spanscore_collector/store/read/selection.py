"""Which traces a command is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import duckdb

from spanscore.errors import SpanscoreError
from spanscore_collector.store.tables import utf8

_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*(min|mo|[smhdwy])")
_DAY = 86400
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY, "mo": 30 * _DAY, "y": 365 * _DAY}


def parse_time(text: str) -> datetime:
    """An age such as 90m, 24h or 7d, counted back from now, or an ISO date or time: UTC unless it has an offset."""
    try:
        if age := _AGE.fullmatch(text.strip()):
            return datetime.now(UTC) - timedelta(seconds=_SECONDS[age[2]] * float(age[1]))
        return _aware(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError) as error:
        raise SpanscoreError(
            f"{text!r} is not a time: give an age such as 90m, 24h or 7d, or an ISO date or time such as 2027-01-31"
        ) from error


@dataclass(frozen=True)
class Selection:
    """The traces that meet every condition given; with none, all of them."""

    where: str | None = None
    """SQL on the columns of `traces`. With subqueries it can read any table."""
    since: datetime | str | None = None
    trace_ids: Sequence[str] | None = None
    settled_only: bool = False

    def sql(self) -> tuple[str, list[object]]:
        """A condition on `traces`, and the values of its `?` parameters."""
        conditions = []
        params: list[object] = []
        if self.where:
            conditions.append(_enclosed(self.where))
        if self.since is not None:
            conditions.append("traces.start_time >= ?")
            params.append(parse_time(self.since) if isinstance(self.since, str) else _aware(self.since))
        if self.trace_ids is not None:
            conditions.append("traces.trace_id IN (SELECT unnest(?::VARCHAR[]))")
            params.append([trace_id.lower() for trace_id in self.trace_ids])
        if self.settled_only:
            conditions.append("traces.settled")
        return f"({' AND '.join(conditions) or 'true'})", params


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@lru_cache(maxsize=64)
def _enclosed(condition: str) -> str:
    """Text that parses both bare and in brackets cannot close the brackets, or start another statement."""
    enclosed = f"({utf8(condition)}\n)"  # the line break ends a trailing comment
    try:
        with duckdb.connect() as parser:
            readings = [parser.extract_statements(f"SELECT 1 WHERE {text}") for text in (condition, enclosed)]
            is_plain = all(len(found) == 1 and not found[0].named_parameters for found in readings)
    except duckdb.Error as error:
        raise SpanscoreError(f"{condition!r} is not an SQL condition: {str(error).splitlines()[0]}") from error
    if not is_plain:
        raise SpanscoreError(f"{condition!r} must be one SQL condition, with no parameters")
    return enclosed
