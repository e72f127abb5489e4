"""Sorts the failures of one family into causes, and gives each cause an id that lasts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from math import log10
from typing import NamedTuple

import numpy as np

from spanscore_collector.case import digest
from spanscore_scorer.failures.clustering import Space, View, cluster
from spanscore_scorer.failures.families import ID_LENGTH, assorted_id
from spanscore_scorer.failures.symptoms import Kind, Symptom
from spanscore_scorer.failures.terms import terms_of


class _Likeness(NamedTuple):
    """How alike two groups must be to join, and the weight of each text by its words and by their meaning."""

    least: float
    subject: tuple[float, float]
    question: tuple[float, float] | None = None
    setting: tuple[float, float] | None = None


_LIKENESS: dict[Kind, _Likeness] = {
    "claim": _Likeness(0.36, (0.4, 0.6), (0.55, 0.55), (0.2, 0)),
    "judged": _Likeness(0.35, (0.4, 0.6), (0.15, 0.15), (0.15, 0.15)),
    "thumbs_down": _Likeness(0.25, (0.15, 0.2), (0.15, 0.2), (0.15, 0.15)),
    "tool_error": _Likeness(0.3, (0.65, 0.35)),
    "crash": _Likeness(0.33, (0.7, 0.3)),
    "rule": _Likeness(0.4, (0.6, 0.4)),
}
_MOST_SMALL_CAUSES = 3
USUAL_TEXTS = 400


class Usual(NamedTuple):
    """A sample of the traffic at large."""

    questions: Sequence[str] = ()
    answers: Sequence[str] = ()
    """Of cases that did not fail."""


class Member(NamedTuple):
    symptom: Symptom
    cause: str | None = None
    """The one that it had."""
    stays: bool = False


def group(
    family: str, members: Sequence[Member], usual: Usual, taken: Collection[str] = (), size: int = 0
) -> list[str]:
    """The cause of each. `taken` are the ids in use, and `size` is that of the family if these are only part of it."""
    kind = members[0].symptom.kind
    if kind != "thumbs_down" and not any(member.symptom.subject for member in members):
        return [family] * len(members)
    likeness = _LIKENESS[kind]
    seeds = defaultdict(list)
    for row, member in enumerate(members):
        if member.stays and member.cause:
            seeds[member.cause].append(row)
    space = Space(_views([member.symptom for member in members], likeness, usual))
    groups = cluster(space, list(map(np.array, seeds.values())), likeness.least)
    labels = np.empty(len(members), np.int64)
    for label, found in enumerate(groups):
        labels[found] = label
    by_label: defaultdict[int, list[Member]] = defaultdict(list)
    for label, member in zip(labels.tolist(), members, strict=True):
        by_label[label].append(member)
    ids = dict(enumerate(seeds))
    fresh = sorted(by_label.keys() - ids.keys(), key=lambda label: (-len(by_label[label]), label))
    fewest = max(2, round(log10(max(size, len(members)))) + 1)
    small = {label for label in fresh if len(by_label[label]) < fewest}
    assorted = assorted_id(family)
    used = {*seeds, assorted}
    for label in fresh:
        had = Counter(member.cause for member in by_label[label] if member.cause and member.cause not in used)
        if label in small and len(small) > _MOST_SMALL_CAUSES and not (had and had.total() > 1):
            ids[label] = assorted
        else:
            ids[label] = had.most_common(1)[0][0] if had else _new_id(family, by_label[label], {*used, *taken})
            used.add(ids[label])
    return [ids[label] for label in labels.tolist()]


def _views(symptoms: Sequence[Symptom], likeness: _Likeness, usual: Usual) -> list[View]:
    if not (likeness.question and likeness.setting):
        return [View(list(map(_or_blank, symptoms)), *likeness.subject)]
    subjects, questions, settings = zip(*((one.subject, one.question, one.setting) for one in symptoms), strict=True)
    kind = symptoms[0].kind
    has_fault = kind != "thumbs_down"  # of which only the circumstances may be known
    usual_settings = settings[:: 1 + len(settings) // 300] if has_fault else usual.answers
    return [
        View(subjects, *likeness.subject, usual.answers if kind == "claim" else ()),
        View(questions, *likeness.question, usual.questions or questions[:300], has_fault),
        View(settings, *likeness.setting, usual_settings, has_fault),
    ]


def _or_blank(symptom: Symptom) -> str:
    """Messages that are nothing but an id or a code are alike."""
    return symptom.subject if terms_of(symptom.subject) else "blank"


def _new_id(family: str, members: Sequence[Member], taken: Collection[str]) -> str:
    """From its commonest words, so that a cause tends to get the same id in another store, or after it was pruned."""
    words = Counter(term for member in members[:200] for term in terms_of(member.symptom.subject))
    commonest = sorted(sorted(words, key=lambda term: (-words[term], term))[:3])
    ids = (digest(repr((family, commonest, attempt)).encode())[:ID_LENGTH] for attempt in count())
    return next(found for found in ids if found not in taken)


def varied(symptoms: Sequence[Symptom], most: int) -> list[int]:
    """The place of the most typical, and then each time of the one that is least like those before it."""
    faults, questions = [one.subject or one.reply for one in symptoms], [one.question for one in symptoms]
    space, everyone = Space([View(faults, 0.3, 0.1), View(questions, 0.4, 0.2)]), np.arange(len(symptoms))
    chosen = [int(np.concatenate(list(space.likeness(everyone, [everyone]))).argmax())]
    alike = np.concatenate(list(space.likeness(everyone, list(everyone[:, None]))))
    nearest = np.zeros(len(symptoms))
    while len(chosen) < min(most, len(symptoms)):
        nearest = np.maximum(nearest, alike[chosen[-1]])
        nearest[chosen] = np.inf
        chosen.append(int(nearest.argmin()))
    return chosen
