"""The common English stems, each with a short vector of its meaning. Made by benchmarks/planted/distil_meanings.py."""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray


@cache
def read_meanings() -> tuple[dict[str, int], NDArray[np.int8]]:
    """Each stem's row, and the rows. The last, of zeros, is for any other word."""
    with (files(__package__) / "meanings.npz").open("rb") as file, np.load(file) as stored:
        stems, known = stored["stems"].tobytes().decode().split(), stored["vectors"]
    return {stem: number for number, stem in enumerate(stems)}, np.pad(known, ((0, 1), (0, 0)))
