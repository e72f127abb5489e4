"""Joins failures whose words are alike, the most alike first.

A failure is seen in up to three views: its subject, its question and its setting. Groups are compared by their
centres, in which what varies from case to case fades. So two wordings of one claim come together through the questions
and the evidence that they share.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spanscore_scorer.failures.vectors import Floats, vectors_of

Labels = NDArray[np.int64]

_AT_ONCE = 600
_ROUNDS = 6
_SURE = 0.15
_MOST_CARRIED = 400
_ROWS_A_STEP = 2048
_SHORTEST_CENTRE = 0.38
"""The centre of texts that are about everything is short, and is not stretched to full length."""
_DEVIATIONS = 2.0
_ROWS_FOR_LUCK = 100
_FEWEST_USUAL = 10
_LONGEST_USUAL = 0.5
_LEAST_COUNTED = 0.3
_FAR = 0.3
"""The squared distance between two groups' circumstances at which they count fully against joining them."""
_FEW = 4
_AGAINST = 0.2


class View(NamedTuple):
    texts: Sequence[str]
    by_words: float
    by_meaning: float = 0
    """The weights of its two readings."""
    usual: Sequence[str] = ()
    """Such texts from traffic at large. To have their mean in common is to have nothing in common."""
    is_circumstantial: bool = False
    """Two cases may well share it by chance, so only what is beyond chance counts, for them or against them."""


class _Totals(NamedTuple):
    """For each of some groups, the sum of its vectors in one reading, and how many of them are not empty."""

    sums: Any
    counts: Floats


class _Scale(NamedTuple):
    """For each of some groups, in one reading."""

    factor: Floats
    """Makes a dot product a cosine."""
    counts: Floats
    centre: Floats
    """The squared length of its centre, without what a small group's has by chance."""


class _Reading:
    def __init__(self, rows: Any, size: int, weight: float, is_circumstantial: bool) -> None:
        """`rows` is a sparse or a dense matrix. After the first `size` come those of usual texts."""
        self.weight, self.is_circumstantial = weight, is_circumstantial
        self._rows, self._present = rows, (_squares(rows) > 0).astype(np.float32)
        self._usual = np.asarray(rows[size:].sum(axis=0)) / (self._present[size:].sum() + _FEWEST_USUAL)
        self.luck = 0.0
        """How large a dot product of two usual texts may be by chance."""
        if is_circumstantial:
            some = self.each(np.arange(size, len(self._present))[:_ROWS_FOR_LUCK])
            pairs = self.dots(some, some)[np.triu_indices(len(some.counts), 1)]
            self.luck = _DEVIATIONS * float(np.sqrt((np.square(pairs).sum() + 1) / (len(pairs) + 4)))
        else:  # where all answers are nearly one, taking it out whole would leave only noise
            self._usual *= _LONGEST_USUAL / max(_LONGEST_USUAL, float(np.linalg.norm(self._usual)))

    def totals(self, groups: Sequence[Labels]) -> _Totals:
        members, ends = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        shape = len(groups), len(self._present)
        chooser = sparse.csr_array((np.ones(len(members), np.float32), members, ends), shape)
        return _Totals(chooser @ self._rows, chooser @ self._present)

    def each(self, rows: Labels) -> _Totals:
        return _Totals(self._rows[rows], self._present[rows])

    def dots(self, left: _Totals, right: _Totals) -> Floats:
        """With the usual vector taken from every member."""
        products = left.sums @ right.sums.T
        found: Floats = products if isinstance(products, np.ndarray) else products.toarray()
        found -= np.outer(left.sums @ self._usual, right.counts)
        found -= np.outer(left.counts, right.sums @ self._usual - right.counts * (self._usual @ self._usual))
        return found

    def squares(self, of: _Totals) -> Floats:
        usual = self._usual
        return np.asarray(_squares(of.sums) - of.counts * (2 * (of.sums @ usual) - of.counts * (usual @ usual)))

    def scale(self, squares: Floats, counts: Floats) -> _Scale:
        lengths = np.maximum(np.sqrt(np.maximum(squares, 1e-9)), _SHORTEST_CENTRE * counts)
        centre = (squares - counts * (1 - self._usual @ self._usual)) / np.maximum(counts * (counts - 1), 1)
        return _Scale(np.sign(counts) / lengths, counts, centre)


def _squares(rows: Any) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1))


def _apart(products: Floats, left: _Scale, right: _Scale) -> Floats:
    """From 0 to 1, how surely two groups differ. Single cases never do."""
    pairs = np.maximum(np.multiply.outer(left.counts, right.counts), 1)
    distances = np.add.outer(left.centre, right.centre) - 2 * products / pairs
    sure = (np.maximum(side.counts - 1, 0) / (side.counts + _FEW) for side in (left, right))
    return np.asarray(np.minimum.outer(*sure) * np.clip(distances / _FAR, 0, 1))


_Scales = Sequence[_Scale]


class Space:
    def __init__(self, views: Sequence[View]) -> None:
        self.size = len(views[0].texts)
        self._readings = []
        for view in views:
            vectors = vectors_of([*view.texts, *view.usual])
            self._readings.append(_Reading(vectors.words, self.size, view.by_words, view.is_circumstantial))
            if view.by_meaning:
                self._readings.append(_Reading(vectors.meanings(), self.size, view.by_meaning, view.is_circumstantial))

    def without_circumstances(self) -> "Space | None":
        """None if it has none."""
        bare = copy(self)
        bare._readings = [reading for reading in self._readings if not reading.is_circumstantial]
        return bare if len(bare._readings) < len(self._readings) else None

    def _blend(self, dots: Sequence[Floats], ours: _Scales, theirs: _Scales) -> Floats:
        """The weighted mean of the cosines, plus what circumstances have in common, less how surely they differ.

        Theirs are squared, since the wordings of one cause share all their circumstances, and neighbouring causes some.
        """
        total, counted, against = (np.zeros_like(dots[0]) for _ in range(3))
        circumstances = sum(reading.weight for reading in self._readings if reading.is_circumstantial)
        for reading, products, left, right in zip(self._readings, dots, ours, theirs, strict=True):
            factors = np.multiply.outer(left.factor, right.factor)
            if reading.is_circumstantial:
                luck = np.multiply.outer(reading.luck * np.sqrt(left.counts), np.sqrt(right.counts))
                total += reading.weight * np.square(np.maximum(products - luck, 0) * factors)
                if left.counts.max() > 1:
                    against += reading.weight / circumstances * _apart(products, left, right)
            else:
                total += reading.weight * np.maximum(products, 0) * factors
                counted += reading.weight * np.sign(factors)
        blended: Floats = total / np.maximum(counted, _LEAST_COUNTED) - _AGAINST * against
        return blended

    def _scales(self, totals: Sequence[_Totals]) -> list[_Scale]:
        return [one.scale(one.squares(of), of.counts) for one, of in zip(self._readings, totals, strict=True)]

    def likeness(self, rows: Labels, groups: Sequence[Labels]) -> Iterator[Floats]:
        """Of each row to each group, some rows at a time."""
        theirs = [reading.totals(groups) for reading in self._readings]
        scales = self._scales(theirs)
        for some in np.split(rows, range(_ROWS_A_STEP, len(rows), _ROWS_A_STEP)):
            ours = [reading.each(some) for reading in self._readings]
            yield self._blend(list(map(_Reading.dots, self._readings, ours, theirs)), self._scales(ours), scales)

    def joined(self, groups: list[Labels], fixed: int, least: float) -> list[Labels]:
        """The first `fixed` groups keep their places, and are not joined to each other."""
        totals = [reading.totals(groups) for reading in self._readings]
        grams, scales = list(map(_Reading.dots, self._readings, totals, totals)), self._scales(totals)
        alike = self._blend(grams, scales, scales)
        alike[:fixed, :fixed] = 0
        np.fill_diagonal(alike, 0)
        left, parts = np.ones(len(groups), bool), [[group] for group in groups]
        while True:
            kept, gone = sorted(divmod(int(alike.argmax()), len(groups)))
            if alike[kept, gone] < least:
                return [np.concatenate(parts[at]) for at in np.flatnonzero(left)]
            parts[kept] += parts[gone]
            left[gone] = False
            own = []
            for reading, gram, scale in zip(self._readings, grams, scales, strict=True):
                gram[kept] += gram[gone]
                gram[:, kept] += gram[:, gone]
                own.append(reading.scale(gram[kept, kept], scale.counts[kept] + scale.counts[gone]))
                scale.factor[kept], scale.counts[kept], scale.centre[kept] = own[-1]
            row = self._blend([gram[kept] for gram in grams], own, scales) * left
            row[kept] = 0
            row[: fixed if kept < fixed else 0] = 0
            alike[kept] = alike[:, kept] = row
            alike[gone] = alike[:, gone] = 0


def cluster(space: Space, seeds: Sequence[Labels], least: float) -> list[Labels]:
    """Every row, in groups. The first grow from the seeds, one from each.

    A round joins a sample of the rows, and gives the others to the groups that it found. What fits none goes on to the
    next round, so a rare cause is found beside a common one, in linear time.
    """
    groups = list(seeds)
    aside: list[Labels] = []
    waiting = np.setdiff1d(np.arange(space.size), np.concatenate([np.zeros(0, np.int64), *seeds]))
    waiting = np.random.default_rng(0).permutation(waiting)
    for _ in range(_ROUNDS):
        if not len(waiting):
            break
        groups = [*groups, *waiting[:_AT_ONCE, None]]
        if bare := space.without_circumstances():  # or groups would form around a question, and then prove it shared
            groups = bare.joined(groups, len(seeds), least + _SURE)
        groups = space.joined(groups, len(seeds), least)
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
    steps = space.likeness(rows, groups)
    best = np.concatenate([np.where(alike.max(axis=1) >= least + _SURE, alike.argmax(axis=1), -1) for alike in steps])
    return [np.concatenate([group, rows[best == at]]) for at, group in enumerate(groups)], rows[best < 0]
