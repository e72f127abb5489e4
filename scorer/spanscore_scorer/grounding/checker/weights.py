"""Joins the base's weights with the adapter's, in the form that the graph takes them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file

Floats = NDArray[np.float32]

HEAD_SIZE = 64
LATE_LAYERS = 3
"""The marks are given again, this many layers before the end."""
PROJECTIONS = {
    "attend": ["attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj"],
    "merge": ["attention.output.dense"],
    "widen": ["intermediate.dense"],
    "narrow": ["output.dense"],
}
_LAYERS = 12


class Weights:
    def __init__(self, base: Path) -> None:
        self._path = base / "model.safetensors"
        self._adapter = {
            name: each.astype(np.float32)
            for name, each in load_file(Path(__file__).with_name("adapter.safetensors")).items()
        }

    def embeddings(self, tokens: NDArray[np.int64]) -> Floats:
        """Read from the file as needed: the table is over half of the model."""
        words = self._open().get_slice("deberta.embeddings.word_embeddings.weight")
        return np.concatenate([words[token : token + 1] for token in tokens.tolist()], dtype=np.float32)

    def of_graph(self) -> Iterator[tuple[str, NDArray[Any]]]:
        yield from self._norm("embedded", "deberta.embeddings")
        yield from ((f"trained.{name}", each) for name, each in self._adapter.items() if "." not in name)
        yield from ((name, self._read(name)) for name in ("pooler.dense.weight", "pooler.dense.bias"))
        table = self._read("deberta.encoder.rel_embeddings.weight")
        table = (table - table.mean(1, keepdims=True)) / np.sqrt(table.var(1, keepdims=True) + 1e-7)
        (_, scale), (_, shift) = self._norm("", "deberta.encoder")
        for number in range(_LAYERS):
            yield from self._layer(number, table * scale + shift)

    def _layer(self, number: int, distances: Floats) -> Iterator[tuple[str, NDArray[Any]]]:
        layer = f"deberta.encoder.layer.{number}"
        yield from self._norm(f"{number}.attended", f"{layer}.attention.output")
        yield from self._norm(f"{number}.done", f"{layer}.output")
        for job, names in PROJECTIONS.items():
            weight, bias = (
                np.concatenate([self._read(f"{layer}.{name}.{part}") for name in names]) for part in ("weight", "bias")
            )
            sharpness = np.ones_like(bias)
            if job == "attend":  # its scaling is folded into the queries, and distances keep the base's projections
                size = len(bias) // 3
                sharpness[:size] = (3 * HEAD_SIZE) ** -0.5
                projected = ((distances @ weight[: 2 * size].T + bias[: 2 * size]) * sharpness[: 2 * size]).T
                queries, keys = np.ascontiguousarray(projected).reshape(2, -1, HEAD_SIZE, len(distances))
                yield from ((f"{number}.distance_queries", queries), (f"{number}.distance_keys", keys))
            if f"{number}.{job}.up" in self._adapter:
                weight += self._adapter[f"{number}.{job}.up"].T @ self._adapter[f"{number}.{job}.down"].T
            yield f"{number}.{job}.centre", (centre := self._adapter[f"{number}.{job}.centre"])
            bias += weight @ centre
            step = _steps(weight)
            weight /= step[:, None]
            yield f"{number}.{job}.weight", np.ascontiguousarray(np.rint(weight, out=weight).astype(np.int8).T)
            yield f"{number}.{job}.scale", step * sharpness
            yield f"{number}.{job}.bias", bias * sharpness

    def _norm(self, name: str, owner: str) -> Iterator[tuple[str, Floats]]:
        yield f"{name}.scale", self._read(f"{owner}.LayerNorm.weight")
        yield f"{name}.shift", self._read(f"{owner}.LayerNorm.bias")

    def _read(self, name: str) -> Floats:
        return np.asarray(self._open().get_tensor(name), np.float32)

    def _open(self) -> Any:
        """Anew for each tensor, so that what has been read does not stay in memory."""
        return safe_open(self._path, "numpy")


def _steps(weight: Floats) -> Floats:
    """For each row, the finest rounding to eight bits that every processor multiplies exactly.

    An x86 without VNNI adds each two neighbours' products in 16 bits, and clips what overflows. So two neighbours of
    one sign must come to no more than 128 steps, after rounding.
    """
    neighbours = weight[:, ::2] + weight[:, 1::2]
    return np.asarray(np.maximum(abs(weight).max(1), abs(neighbours).max(1)) / 127, np.float32)
