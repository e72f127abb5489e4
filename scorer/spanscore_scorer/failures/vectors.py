"""Texts as vectors of length 1: by the words that they have, and by what those words mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from spanscore_scorer.failures.terms import terms_of
from spanscore_scorer.grounding.text.meanings import read_meanings

Floats = NDArray[np.floating]

_COMMON = 0.15
"""A word in more than this share of the texts counts for less, down to half."""
_UNSEEN_TEXTS = 20
"""Among a handful of texts, a word that all of them have is not yet a common one."""


class Vectors(NamedTuple):
    """A row for each text, of zeros if it has no word or none whose meaning is known."""

    words: "sparse.csr_array"
    terms: list[str]

    def meanings(self) -> Floats:
        numbers, known = read_meanings()
        table = known[[numbers.get(term, -1) for term in self.terms]].astype(np.float32)
        return _of_length_1(self.words @ _of_length_1(table))


def vectors_of(texts: Sequence[str]) -> Vectors:
    distinct: dict[str, int] = {}
    rows = [distinct.setdefault(text, len(distinct)) for text in texts]
    numbers = {"": 0}
    columns: list[int] = []
    weights: list[float] = []
    ends = [0]
    for text in distinct:
        terms = terms_of(text)
        columns += [numbers.setdefault(term, len(numbers)) for term in terms]
        weights += terms.values()
        ends.append(len(columns))
    shape = len(distinct), len(numbers)
    matrix = sparse.csr_array((np.array(weights, np.float32), np.array(columns, np.int32), np.array(ends)), shape)[rows]
    texts_with = np.maximum(1, np.bincount(matrix.indices, minlength=shape[1]))
    rarity = np.clip(np.log(texts_with / (len(texts) + _UNSEEN_TEXTS)) / np.log(_COMMON), 0.5, 1)
    matrix.data *= (rarity * np.where(texts_with > 1, 1, 0.6))[matrix.indices]  # a word of one text joins none
    matrix.data /= np.repeat(np.sqrt((matrix * matrix).sum(axis=1)), np.diff(matrix.indptr))
    return Vectors(matrix, list(numbers))


def _of_length_1(rows: Floats) -> Floats:
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1e-9)[:, None]
    return rows
