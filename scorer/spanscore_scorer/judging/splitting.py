"""Halves a run of blocks. No text is lost, and a fact that lies across the cut is whole in one half."""

from collections.abc import Sequence
from itertools import accumulate

from spanscore_scorer.judging.prompts import Block

SHORTEST_TO_CUT = 600
_OVERLAP = 150
_TAG_CHARS = 50
_VERDICT_CHARS = 200


def size(blocks: Sequence[Block]) -> int:
    """The room that the blocks and their verdicts take, in characters."""
    return sum(len(block.text) + _TAG_CHARS + (_VERDICT_CHARS if block.id else 0) for block in blocks)


def can_halve(blocks: Sequence[Block], *, shortest: int = SHORTEST_TO_CUT) -> bool:
    return len(blocks) > 1 or any(len(block.text) > shortest for block in blocks)


def halves(blocks: Sequence[Block]) -> tuple[Sequence[Block], Sequence[Block]]:
    if len(blocks) > 1:
        ends = list(accumulate(size([block]) for block in blocks))
        middle = min(range(1, len(blocks)), key=lambda count: abs(2 * ends[count - 1] - ends[-1]))
        return blocks[:middle], blocks[middle:]
    [block] = blocks
    text, middle = block.text, len(block.text) // 2
    overlap = min(_OVERLAP, middle // 4)
    # At a space where there is one, as half of a number would read as another number.
    end = max(text.find(" ", middle + overlap, middle + 2 * overlap), middle + overlap)
    space = text.rfind(" ", middle - 2 * overlap, middle - overlap)
    start = space + 1 if space >= 0 else middle - overlap
    return [block._replace(text=text[:end])], [block._replace(text=text[start:])]
