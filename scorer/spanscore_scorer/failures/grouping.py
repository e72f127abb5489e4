"""Sorts the failures of one family into causes, and gives each cause an id that lasts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import count
from math import log10
from typing import NamedTuple

import numpy as np

from spanscore_collector.case import digest
from spanscore_scorer.failures.clustering import Labels, Likeness, Space, cluster
from spanscore_scorer.failures.families import ID_LENGTH, assorted_id
from spanscore_scorer.failures.symptoms import Kind, Symptom
from spanscore_scorer.failures.terms import terms_of

_LIKENESS: dict[Kind, Likeness] = {
    "claim": Likeness((0.5, 0.25, 0.25), 0.36),
    "judged": Likeness((0.7, 0.15, 0.15), 0.33),
    "thumbs_down": Likeness((0.35, 0.35, 0.3), 0.33),
    "tool_error": Likeness((1, 0, 0), 0.3),
    "crash": Likeness((1, 0, 0), 0.4),
    "rule": Likeness((1, 0, 0), 0.4),
}
_MOST_SMALL_CAUSES = 3


class Member(NamedTuple):
    symptom: Symptom
    cause: str | None = None
    """The one that it had."""
    stays: bool = False


def group(family: str, members: Sequence[Member], taken: Collection[str] = (), size: int = 0) -> list[str]:
    """The cause of each. `taken` are the ids in use, and `size` is that of the family if these are only part of it."""
    kind = members[0].symptom.kind
    if kind != "thumbs_down" and not any(member.symptom.subject for member in members):
        return [family] * len(members)
    likeness = _LIKENESS[kind]
    rows, views, seeds = _distinct(members, likeness)
    groups = cluster(Space(views, likeness.weights), list(seeds.values()), likeness.least)
    labels = np.empty(len(views[0]), np.int64)
    for label, found in enumerate(groups):
        labels[found] = label
    by_label: defaultdict[int, list[Member]] = defaultdict(list)
    for label, member in zip(labels[rows].tolist(), members, strict=True):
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
    return [ids[label] for label in labels[rows].tolist()]


def _distinct(members: Sequence[Member], likeness: Likeness) -> tuple[list[int], list[list[str]], dict[str, Labels]]:
    """The row of each member, the texts of the rows in each view, and the rows of the causes that stay."""
    is_wide = bool(likeness.weights[1])
    numbers: dict[tuple[str, str, str, str | None], int] = {}
    rows = []
    for symptom, cause, stays in members:
        texts = (symptom.subject, symptom.question, symptom.setting) if is_wide else (_or_blank(symptom), "", "")
        rows.append(numbers.setdefault((*texts, cause if stays else None), len(numbers)))
    seeds = defaultdict(list)
    for key, row in numbers.items():
        if key[3]:
            seeds[key[3]].append(row)
    views = [[key[view] or "" for key in numbers] for view in range(3)]
    return rows, views, {cause: np.array(found) for cause, found in sorted(seeds.items())}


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
    views = [[one.subject or one.reply for one in symptoms], [one.question for one in symptoms]]
    space, everyone = Space(views, (0.4, 0.6)), np.arange(len(symptoms))
    chosen = [int(space.likeness(everyone, [everyone])[:, 0].argmax())]
    alike = space.likeness(everyone, list(everyone[:, None]))
    nearest = np.zeros(len(symptoms))
    while len(chosen) < min(most, len(symptoms)):
        nearest = np.maximum(nearest, alike[chosen[-1]])
        nearest[chosen] = np.inf
        chosen.append(int(nearest.argmin()))
    return chosen
