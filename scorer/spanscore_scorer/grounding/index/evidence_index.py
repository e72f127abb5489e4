"""The evidence of a session so far, read once and looked up by its words and values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import log

from spanscore_scorer.grounding.evidence import EvidencePassage
from spanscore_scorer.grounding.index.pieces import Piece, cut

WHOLE = 560
"""Evidence of up to this many tokens is shown whole, and so many may be shown at once."""

_FOR_CALLS, _FOR_USER = 50, 24
_WIDEST = 40
_CALLS = ("tool_call", "tool_error")


class EvidenceIndex:
    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self.holders: defaultdict[str, list[Piece]] = defaultdict(list)
        """By key, the pieces that have it."""
        self.children: defaultdict[Piece, list[Piece]] = defaultdict(list)
        self.records: dict[tuple[str, object], Piece] = {}
        """The head of the latest result about each."""
        self.turn_start = 0
        self.has_only_the_user = True
        self._size = 0
        self._just_now: list[Piece] = []

    def add_turn(self, passages: Sequence[EvidencePassage]) -> None:
        self.turn_start = len(self.pieces)
        call = None
        for passage in passages:
            is_result = passage.source == "tool_result"
            pieces = cut(passage, call if is_result else None)
            call = pieces[0] if passage.source == "tool_call" else None
            if is_result and pieces:
                self._supersede(pieces[0])
            for piece in pieces:
                self._add(piece)
        self._just_now = self._what_just_happened()

    def _add(self, piece: Piece) -> None:
        piece.place = len(self.pieces)
        self.pieces.append(piece)
        self._size += piece.size
        self.has_only_the_user &= piece.passage.source == "user"
        if piece.parent:
            self.children[piece.parent].append(piece)
        for key in piece.keys:
            self.holders[key].append(piece)

    def _supersede(self, head: Piece) -> None:
        """Results of the same call, or that open with the same id, are about one record. The later has its state."""
        has_id = head.fields and any(value.is_identifier and value.key == head.fields[0][0] for value in head.values)
        record = head.fields[0] if has_id else ("", head.parent.text) if head.parent and head.parent.fields else None
        if record:
            if earlier := self.records.get(record):
                earlier.successor = head
            self.records[record] = head

    def _what_just_happened(self) -> list[Piece]:
        """The latest calls and the user's words, which share no word with a claim that something else was done."""
        added = self.pieces[self.turn_start :]
        calls = [piece for piece in added if piece.passage.source in _CALLS and not piece.parent]
        said = [piece for piece in added if piece.passage.source == "user" and piece.parent]
        chosen: list[Piece] = []
        for pieces, room in ((calls, _FOR_CALLS), (said, _FOR_USER)):
            for piece in reversed(pieces):
                if room > 0 and piece.size < 2 * _FOR_CALLS:
                    chosen.append(piece)
                    room -= sum(each.size for each in self.with_setting([piece]))
        return chosen

    def rarity(self, key: str) -> float:
        return log(1 + len(self.pieces) / (1 + len(self.holders.get(key, ()))))

    def with_setting(self, pieces: Iterable[Piece]) -> set[Piece]:
        """The pieces, what they belong to, the outcome of a call, and the latest state of a record."""
        shown = {each for piece in pieces for each in piece.lineage}
        for call in [piece for piece in shown if piece.passage.source in _CALLS and not piece.parent]:
            shown.update(self.children.get(call, ())[:1])
        for piece in [piece for piece in shown if piece.successor]:
            latest = piece
            while latest.successor:
                latest = latest.successor
            piece.successor = latest
            shown.update(latest.lineage)
        return shown

    def record_of(self, piece: Piece) -> set[Piece]:
        """The piece with what is above, beside and below it, but for the other rows of a list that it is in."""
        beside = (child for each in piece.lineage if not each.rows for child in self.children.get(each, ())[:_WIDEST])
        record = {*piece.lineage, *beside}
        heads = [head for head in record if head not in piece.lineage or head is piece]
        return record.union(*(self.children.get(head, ())[:_WIDEST] for head in heads))

    def premise(self, best: Iterable[Piece]) -> set[Piece]:
        return set(self.pieces) if self._size <= WHOLE else self.with_setting([*best, *self._just_now])

    def padded(self, premise: set[Piece], size: int) -> set[Piece]:
        """With the sentences on either side of the prose in it, where a pronoun's subject or an exception may be."""
        room = size - sum(piece.size for piece in premise)
        padded = set(premise)
        prose = [piece for piece in premise if not (piece.fields or piece.rows or piece.passage.source == "user")]
        for step in (-1, 1):
            for piece in sorted(prose, key=lambda piece: piece.place):
                beside = self.pieces[(piece.place + step) % len(self.pieces)]
                is_alike = beside.passage is piece.passage and beside.parent is piece.parent and not beside.fields
                if is_alike and beside not in padded and beside.size <= room:
                    padded.add(beside)
                    room -= beside.size
        return padded
