"""What a claim says of one record must not come from the record beside it: order A's status given for order B."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from spanscore_scorer.grounding.fields import terms_of_key
from spanscore_scorer.grounding.index import RECENT, Occurrence
from spanscore_scorer.grounding.inquiry import Finding, Inquiry
from spanscore_scorer.grounding.reading import key_words
from spanscore_scorer.grounding.values import WEEKDAYS, Value, find_values

_NAMING_KEYS = frozenset(
    [
        "id",
        "name",
        "number",
        "sku",
        "title",
        "code",
        "city",
        "plan",
        "product",
        "item",
        "merchant",
        "payee",
        "vendor",
        "customer",
        "author",
    ]
)
_COMPARES = re.compile(
    r"respectively|\bthan\b|instead|\bfrom\b.*\bto\b|replac|exchang|chang|differen|upgrad|switch|would|\bnew\b", re.I
)
_DAY_RANGE = re.compile(r"\s*(?:-|–|to|through|thru|until|till)\s*", re.I)
_DAY_GROUPS = {
    r"(?:seven|7) days a week|every ?day|daily": WEEKDAYS,
    r"weekdays": WEEKDAYS[:5],
    r"weekends?": WEEKDAYS[5:],
}
_EXCEPTION = re.compile(
    r"except|closed|\bnot\b|\bvar(?:y|ies|ying)|extended|longer|shorter|different|later|earlier|most", re.I
)


class _Mention(Struct, frozen=True):
    text: str
    start: int
    found: list[Occurrence]


def check_records(inquiry: Inquiry) -> Iterator[Finding]:
    if not inquiry.evidence.records or _COMPARES.search(inquiry.claim.text):
        return
    mentions = sorted(_mentions(inquiry), key=lambda mention: mention.start)
    subjects = [mention for mention in mentions if _names_record(mention)]
    joints = [joint.start() for joint in re.finditer(r"\band\b|[,;] ", inquiry.claim.text)]
    part = {mention.start: bisect_right(joints, mention.start) for mention in mentions}
    for mention in mentions:
        earlier = [subject for subject in subjects if subject.start < mention.start]
        together = [
            subject for subject in subjects if subject is not mention and part[subject.start] == part[mention.start]
        ]
        candidates = subjects if len(subjects) == 1 else together if len(together) == 1 else earlier[-1:]
        if mention in subjects and mention.text.isalpha():  # the next name in a list
            continue
        if (
            candidates
            and _keys(candidates[0]).isdisjoint(_keys(mention))
            and (rival := _own_field(candidates[0], mention))
        ):
            assert rival.field
            why = f"{candidates[0].text} has {rival.field.shown}; {mention.text} belongs to another record"
            yield Finding("misplaced", why, rival, contradicts=True)


def _mentions(inquiry: Inquiry) -> Iterator[_Mention]:
    """The values and short texts in the claim that the evidence has in fields only."""
    for value in inquiry.claim.values:
        found = inquiry.evidence.occurrences(value)
        if found and len(found) < RECENT and all(occurrence.field for occurrence in found):
            yield _Mention(value.text, value.start, found)
    for word in inquiry.claim.words:
        labels = inquiry.evidence.labels.get(word.term or "", [])
        found = [
            label
            for label in labels[-RECENT:]
            if label.field and inquiry.claim.terms.issuperset(terms_of_key(str(label.field.value)))
        ]
        if found and found[0].field and len(labels) < RECENT and not word.negated:
            yield _Mention(str(found[0].field.value), word.start, found)


def _keys(mention: _Mention) -> set[str]:
    return {found.field.key for found in mention.found if found.field}


def _names_record(mention: _Mention) -> bool:
    return any(found.field and _NAMING_KEYS.intersection(key_words(found.field.key)[-1:]) for found in mention.found)


def _own_field(subject: _Mention, mention: _Mention) -> Occurrence | None:
    """The subject's own field, if the mention is found only under the same key of other records."""
    own = {found.field.records[-1] for found in subject.found if found.field and found.field.records}
    around = {record for found in subject.found if found.field for record in found.field.records}
    fields = [found.field for found in mention.found if found.field]
    if any(not field.records or own.intersection(field.records) or field.records[-1] in around for field in fields):
        return None
    keys = _keys(mention)
    for found in subject.found:
        for field in (found.unit.fields or [])[:RECENT]:
            if field.key in keys:
                return Occurrence(found.unit, field)
    return None


def check_timetable(inquiry: Inquiry) -> Iterator[Finding]:
    """Times given for days of the week, against an object that has weekdays for keys."""
    table = {day: found[-1] for day in WEEKDAYS if (found := inquiry.evidence.keys.get(terms_of_key(day)[0]))}
    if len(table) < 2:
        return
    has_exception = _EXCEPTION.search(inquiry.claim.text)
    slots = list(_slots(inquiry))
    for place, (days, times) in enumerate(slots):
        overruled = {day for later, _ in slots[place + 1 :] for day in later}
        if has_exception and (not times or (len(days) == len(WEEKDAYS) and not overruled)):
            continue
        for day in (day for day in days if day not in overruled):
            entry = table.get(day)
            if entry is None or entry.field is None:
                yield Finding("timetable", f"the evidence lists nothing for {day.title()}", next(iter(table.values())))
                return
            listed = {reading for value in find_values(entry.field.value_text) for reading in value.readings}
            if wrong := [time for time in times if listed.isdisjoint(time.readings)]:
                yield Finding(
                    "timetable", f"the evidence has {entry.field.shown}, not {wrong[0].text}", entry, contradicts=True
                )
                return


def _slots(inquiry: Inquiry) -> Iterator[tuple[list[str], list[Value]]]:
    """Runs of days paired with the runs of times beside them, whichever comes first."""
    text = inquiry.claim.text
    days = [value for value in inquiry.claim.values if value.readings[0] in WEEKDAYS]
    marks: list[tuple[int, list[str], list[Value]]] = [(day.start, [day.readings[0]], []) for day in days]
    for first, last in pairwise(days):
        if _DAY_RANGE.fullmatch(text, first.end, last.start):
            week = (WEEKDAYS * 2)[WEEKDAYS.index(first.readings[0]) :]
            marks.append((first.end, list(week[: week.index(last.readings[0])]), []))
    times = [value for value in inquiry.claim.values if value.kind == "time"]
    if not times and not re.search(r"\bopen|\boperat", text, re.I):
        return
    marks += [(time.start, [], [time]) for time in times]
    for pattern, group in _DAY_GROUPS.items():
        marks += [(match.start(), list(group), []) for match in re.finditer(pattern, text, re.I)]
    runs: list[tuple[list[str], list[Value]]] = []
    for _, named, at in sorted(marks, key=lambda mark: mark[0]):
        if not runs or bool(named) != bool(runs[-1][0]):
            runs.append(([], []))
        runs[-1][0].extend(named)
        runs[-1][1].extend(at)
    if len(runs) % 2 and len(runs) > 1 and len(runs[0][0]) == len(WEEKDAYS):
        yield runs.pop(0)  # "open daily, from 9 to 5 on weekdays"
    for place in range(0, len(runs), 2):
        pair = runs[place : place + 2]
        yield [day for named, _ in pair for day in named], [time for _, at in pair for time in at]
