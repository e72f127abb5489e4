"""Ids, times and attribute values, in the many spellings that exports give them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from spanscore.capture.values import well_formed
from spanscore_collector.dialects.values import as_name, as_number, shallow
from spanscore_collector.otlp.admission import Admission
from spanscore_collector.otlp.decode import LATEST_NS
from spanscore_collector.records import Span

Record = dict[str, Any]

SPAN_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
STATUS_CODES = {"OK": 1, "ERROR": 2}

_HEX = re.compile(r"[0-9a-f]+")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Unreadable(Exception):
    """Names the field and never the value, which is not redacted yet."""


def each(read: Callable[[Record], Span], records: Iterable[Any], admission: Admission) -> Iterator[Span]:
    """One bad span does not cost its trace."""
    for record in records:
        try:
            if not isinstance(record, dict):
                raise Unreadable("a span that is not a JSON object")
            yield read(record)
        except Unreadable as error:
            admission.rejections[str(error)] += 1


def trace_id(value: Any) -> str:
    return _id(value, 32, "trace")


def span_id(value: Any) -> str:
    return _id(value, 16, "span")


def parent_id(value: Any) -> str | None:
    return span_id(value) if as_name(value) else None


def _id(value: Any, digits: int, of: str) -> str:
    """An id that is not hex is hashed, so that it is the same in every file and at every import."""
    if not (given := as_name(value)):
        raise Unreadable(f"a missing {of} id")
    bare = given.lower().removeprefix("0x").replace("-", "")
    if len(bare) <= digits and _HEX.fullmatch(bare) and bare.strip("0"):
        return bare.zfill(digits)
    return sha256(given.encode(errors="replace")).hexdigest()[:digits]


def time_ns(value: Any) -> int:
    """ISO 8601, in UTC if it names no zone, or a count from 1970 in the unit that makes it a date after 1973."""
    try:
        if (number := value if type(value) is int else as_number(value)) is not None:
            unit = next((10**power for power in (9, 6, 3) if number < 10 ** (20 - power)), 1)
            nanoseconds = number * unit if type(number) is int else round(number * unit / 1000) * 1000
        else:
            moment = datetime.fromisoformat(value.strip('"'))
            nanoseconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    except (ValueError, AttributeError, OverflowError) as error:
        raise Unreadable("a missing or unreadable time") from error
    return in_range(nanoseconds)


def in_range(nanoseconds: float) -> int:
    if not 0 <= nanoseconds <= LATEST_NS:
        raise Unreadable("a time before 1970 or after the year 2262")
    return int(nanoseconds)


def text(value: Any) -> str:
    return well_formed(as_name(value) or "")


def attribute(value: Any) -> Any:
    """As an instrumentor would have sent it: anything nested is JSON text."""
    is_flat = not isinstance(value, dict | list) or (
        isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    )
    return value if is_flat else as_json(value)


def as_json(value: Any) -> str:
    return json.dumps(shallow(value), ensure_ascii=False)  # this encoder takes half an emoji
