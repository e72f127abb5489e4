"""Runs the checker on ONNX Runtime."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from spanscore_scorer.grounding.checker.encoding import Encoded, encode, read_tokenizer
from spanscore_scorer.grounding.checker.weights import Floats, Weights
from spanscore_scorer.grounding.inquiry import Reading


class Doubt(NamedTuple):
    odds: float
    """The log-odds that the statement is wrong."""
    words: tuple[int, int] | None
    """The place in its text that is doubted most."""


class Network:
    """Safe to share between threads. Each run keeps to one core."""

    def __init__(self, base: Path) -> None:
        # ONNX Runtime reports to its maker unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self._tokenizer = read_tokenizer(base)
        self._weights = Weights(base)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every length of input
        with threadpool_limits(1):  # more would mostly spin
            filled = {name: onnxruntime.OrtValue.ortvalue_from_numpy(each) for name, each in self._weights.of_graph()}
        options.add_external_initializers(list(filled), list(filled.values()))
        graph = Path(__file__).with_name("graph.onnx").read_bytes()
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def doubts(self, reading: Reading) -> list[Doubt]:
        encoded = encode(reading, self._tokenizer)
        as_wholes, by_token = self._session.run(None, self._inputs(encoded))
        doubts = []
        for whole, (start, offsets) in zip(as_wholes, encoded.words, strict=True):
            own = by_token[start : start + len(offsets) + 1]
            doubts.append(Doubt(float(whole + own.max()) / 2, _around_worst(own[:-1], offsets)))
        return doubts

    def _inputs(self, encoded: Encoded) -> dict[str, NDArray[Any]]:
        distances = encoded.distances
        return {
            "embeddings": self._weights.embeddings(encoded.tokens),
            "marks": encoded.marks,
            "distances": (distances - distances.min()).astype(np.int32),
            "nearest": np.array([distances.min()]),
            "farthest": np.array([distances.max() + 1]),
            "barred": np.where(encoded.sees, np.float32(0), np.float32(-1e4)),
            "premise": np.array([encoded.premise_length]),
            "firsts": np.arange(-len(encoded.words), 0),
        }


def _around_worst(by_token: Floats, offsets: list[tuple[int, int]]) -> tuple[int, int] | None:
    if not offsets:
        return None
    first = last = int(by_token.argmax())
    least = by_token[first] - 1.5
    while first and by_token[first - 1] > least:
        first -= 1
    while last + 1 < len(offsets) and by_token[last + 1] > least:
        last += 1
    return offsets[first][0], offsets[last][1]
