"""The pieces in which a text is streamed."""

from collections.abc import Sequence
from itertools import pairwise

CUMULATIVE_PIECES = 3
"""Two tokens may start alike by chance."""


def is_cumulative(pieces: Sequence[str]) -> bool:
    """Whether each piece is the whole text so far, as Gradio and structured streams give it."""
    grows = all(earlier and later.startswith(earlier) and later != earlier for earlier, later in pairwise(pieces))
    return grows and len(pieces) >= CUMULATIVE_PIECES
