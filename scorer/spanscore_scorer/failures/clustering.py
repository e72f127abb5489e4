"""Joins failures whose words are alike, the most alike first.

A failure is seen in up to three views: its subject, its question and its setting. Groups are compared by their
centres, in which what varies from case to case fades. So two wordings of one claim come together through the questions
and the evidence that they share.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spanscore_scorer.failures.terms import vectors

Labels = NDArray[np.int64]
Floats = NDArray[np.floating]

_AT_ONCE = 600
_ROUNDS = 6
_MOST_CARRIED = 400
_ROWS_A_STEP = 8192
_LOOSEST = 0.55
"""A centre is at most this short. Two groups whose questions are about everything do not have that in common."""


class Likeness(NamedTuple):
    weights: tuple[float, ...]
    """Of the subject, the question and the setting."""
    least: float


class Space:
    def __init__(self, views: Sequence[Sequence[str]], weights: Sequence[float]) -> None:
        self.size = len(views[0])
        self._views = [(vectors(texts), weight) for texts, weight in zip(views, weights, strict=True) if weight]

    def _sums(self, groups: Sequence[Labels]) -> list[tuple["sparse.csr_array", Floats]]:
        """In each view, the sum of each group's vectors, and how many of them are not empty."""
        members, ends = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        chooser = sparse.csr_array((np.ones(len(members), np.float32), members, ends), (len(groups), self.size))
        return [(chooser @ view, chooser @ (np.diff(view.indptr) > 0).astype(np.float32)) for view, _ in self._views]

    def _blend(self, products: Sequence[Floats], ours: Sequence[Floats], theirs: Sequence[Floats]) -> Floats:
        """From dot products and the lengths of their two sides. A view that either side lacks does not count."""
        total, counted = np.zeros_like(products[0]), np.zeros_like(products[0])
        for (_, weight), product, left, right in zip(self._views, products, ours, theirs, strict=True):
            lengths = np.multiply.outer(left, right)
            total += weight * product / np.maximum(lengths, 1e-9)
            counted += weight * (lengths > 0)
        blended: Floats = total / np.maximum(counted, 0.6 * sum(weight for _, weight in self._views))
        return blended

    def likeness(self, rows: Labels, groups: Sequence[Labels]) -> Floats:
        """Of each row to each group."""
        sums = self._sums(groups)
        theirs = [_length((total * total).sum(axis=1), count) for total, count in sums]
        steps = []
        for start in range(0, len(rows), _ROWS_A_STEP):
            some = [view[rows[start : start + _ROWS_A_STEP]] for view, _ in self._views]
            products = [(view @ total.T).toarray() for view, (total, _) in zip(some, sums, strict=True)]
            steps.append(self._blend(products, [np.diff(view.indptr) > 0 for view in some], theirs))
        return np.concatenate(steps)

    def joined(self, groups: list[Labels], fixed: int, least: float) -> list[Labels]:
        """The first `fixed` groups keep their places, and are not joined to each other."""
        sums = self._sums(groups)
        grams, counts = [(total @ total.T).toarray() for total, _ in sums], [count for _, count in sums]
        lengths = [_length(gram.diagonal(), count) for gram, count in zip(grams, counts, strict=True)]
        alike = self._blend(grams, lengths, lengths)
        alike[:fixed, :fixed] = 0
        np.fill_diagonal(alike, 0)
        left, parts = np.ones(len(groups), bool), [[group] for group in groups]
        while True:
            kept, gone = sorted(divmod(int(alike.argmax()), len(groups)))
            if alike[kept, gone] < least:
                return [np.concatenate(parts[at]) for at in np.flatnonzero(left)]
            parts[kept] += parts[gone]
            left[gone] = False
            for gram, count, length in zip(grams, counts, lengths, strict=True):
                gram[kept] += gram[gone]
                gram[:, kept] += gram[:, gone]
                count[kept] += count[gone]
                length[kept] = _length(gram[kept, kept], count[kept])
            row = self._blend([gram[kept] for gram in grams], [length[kept] for length in lengths], lengths) * left
            row[kept] = 0
            row[: fixed if kept < fixed else 0] = 0
            alike[kept] = alike[:, kept] = row
            alike[gone] = alike[:, gone] = 0


def _length(square: Floats, count: Floats) -> Floats:
    length: Floats = np.maximum(np.sqrt(square), _LOOSEST * count)
    return length


def cluster(space: Space, seeds: Sequence[Labels], least: float) -> list[Labels]:
    """Every row, in groups. The first grow from the seeds, one from each.

    A round joins a sample of the rows, and gives the others to the groups that it found. What fits none goes on to the
    next round, so a rare cause is found beside a common one, in linear time.
    """
    groups, aside = list(seeds), []
    waiting = np.setdiff1d(np.arange(space.size), np.concatenate([np.zeros(0, np.int64), *seeds]))
    waiting = np.random.default_rng(0).permutation(waiting)
    for _ in range(_ROUNDS):
        if not len(waiting):
            break
        groups = space.joined([*groups, *waiting[:_AT_ONCE, None]], len(seeds), least)
        waiting = waiting[_AT_ONCE:]
        if len(waiting):
            found = sorted(groups[len(seeds) :], key=len, reverse=True)
            carried = min(_MOST_CARRIED, sum(len(group) > 1 for group in found))
            groups, aside = groups[: len(seeds)] + found[:carried], aside + found[carried:]
            groups, waiting = _given_out(space, groups, waiting, least)
    if aside:
        groups, alone = _given_out(space, groups, np.concatenate(aside), least)
        waiting = np.concatenate([waiting, alone])
    return [*groups, *waiting[:, None]]


def _given_out(space: Space, groups: list[Labels], rows: Labels, least: float) -> tuple[list[Labels], Labels]:
    """A row must be well above the bar here, or a cause that the sample missed would be lost in its neighbour."""
    if not groups:
        return groups, rows
    alike = space.likeness(rows, groups)
    best = np.where(alike.max(axis=1) >= least + 0.1, alike.argmax(axis=1), -1)
    return [np.concatenate([group, rows[best == at]]) for at, group in enumerate(groups)], rows[best < 0]
