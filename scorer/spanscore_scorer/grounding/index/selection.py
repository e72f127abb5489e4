"""Chooses the pieces of evidence that bear on a claim."""

from collections import Counter
from collections.abc import Mapping
from math import sqrt
from typing import NamedTuple

from spanscore_scorer.grounding.index.evidence_index import EvidenceIndex
from spanscore_scorer.grounding.index.pieces import Piece

_ROOM = 170  # in tokens
_ROOM_FOR_THE_UNSEEN = 130  # more, for pieces with a key of the claim that none has shown yet
_MOST_OF_A_SOURCE = {"instructions": 3, "user": 2}  # where there are records too, which these would crowd out
_LATEST = 40  # of the pieces that hold a key, so that a claim costs the same however long the session is
_CANDIDATES = 60
_REPEATED = 0.3  # what a key is worth each further time that one source shows it
_LEAST = 0.2  # of the best piece's gain


class _Candidate(NamedTuple):
    piece: Piece
    keys: list[str]
    """Those wanted that it has."""
    appeal: float
    """A factor for being short, recent and current, and for belonging to what the claim is about."""


def best_for(index: EvidenceIndex, wanted: Mapping[str, float]) -> list[Piece]:
    """The pieces that between them best cover the keys, the best first. The claim's own keys weigh 1 or more."""
    worth = {key: weight * index.rarity(key) for key, weight in wanted.items() if key in index.holders}
    times: Counter[tuple[str, str]] = Counter()
    unseen = {key for key in worth if wanted[key] >= 1}

    def gain(one: _Candidate) -> float:
        return one.appeal * sum(worth[key] * _REPEATED ** times[one.piece.passage.source, key] for key in one.keys)

    def is_worth_showing(one: _Candidate) -> bool:
        source = one.piece.passage.source
        is_full = sum(piece.passage.source == source for piece in chosen) == _MOST_OF_A_SOURCE.get(source)
        if one.piece in chosen or (is_full and index.records):
            return False
        has_unseen = not unseen.isdisjoint(one.keys)
        return (room > 0 or has_unseen) if gain(one) >= least else has_unseen and source != "instructions"

    found = sorted({piece for key in worth for piece in index.holders[key][-_LATEST:]}, key=lambda piece: -piece.place)
    ranked = sorted((_candidate(piece, worth, index) for piece in found), key=gain, reverse=True)
    best_holders = {key: one for one in reversed(ranked) for key in one.keys}
    candidates = [*ranked[:_CANDIDATES], *best_holders.values()]
    least = _LEAST * max(map(gain, candidates), default=0)
    chosen: list[Piece] = []
    shown: set[Piece] = set()
    room = _ROOM
    while room > -_ROOM_FOR_THE_UNSEEN and (candidates := list(filter(is_worth_showing, candidates))):
        best = max(candidates, key=gain)
        chosen.append(best.piece)
        for added in index.with_setting([best.piece]) - shown:
            shown.add(added)
            room -= added.size
            times.update((best.piece.passage.source, key) for key in worth if key in added.keys)
            if added.passage.source != "user":
                unseen -= added.keys
    return chosen


def _candidate(piece: Piece, worth: Mapping[str, float], index: EvidenceIndex) -> _Candidate:
    lineage = list(piece.lineage)
    keys = [key for key in worth if key in piece.keys]
    own = sum(worth[key] for key in keys)
    inherited = sum(worth[key] for key in worth if key not in keys and any(key in each.keys for each in lineage))
    appeal = sqrt(1 + inherited / own) / (1 + piece.size / 150)
    if piece.place >= index.turn_start:
        appeal *= 1.2
    if any(each.successor for each in lineage):
        appeal *= 0.7
    if piece.passage.source == "user":
        appeal *= 0.6
    if piece.parent and piece.parent.fields and piece.fields and all(field is None for _, field in piece.fields):
        appeal *= 0.5
    return _Candidate(piece, keys, appeal)
