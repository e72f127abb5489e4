"""The checker in PyTorch: frozen DeBERTa-v3 weights, low-rank adapters on the upper layers, and two heads."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from spanscore_scorer.grounding.checker.encoding import Encoded
from spanscore_scorer.grounding.checker.weights import HEAD_SIZE, LATE_LAYERS, PROJECTIONS

MARKS = 16


def _norm(hidden: Tensor, base: dict[str, Tensor], name: str) -> Tensor:
    return functional.layer_norm(hidden, hidden.shape[-1:], base[f"{name}.weight"], base[f"{name}.bias"], 1e-7)


class Adapted(nn.Module):
    """A frozen projection in bfloat16, plus `down @ up` if it has a rank."""

    def __init__(self, base: dict[str, Tensor], names: list[str], rank: int) -> None:
        super().__init__()
        self.weight = torch.cat([base[f"{name}.weight"] for name in names]).bfloat16()
        self.bias = torch.cat([base[f"{name}.bias"] for name in names]).bfloat16()
        self.rank = rank
        if rank:
            outputs, inputs = self.weight.shape
            self.down = nn.Parameter(torch.randn(inputs, rank) / inputs**0.5)
            self.up = nn.Parameter(torch.zeros(rank, outputs))

    def forward(self, given: Tensor) -> Tensor:
        given = given.bfloat16()
        out = functional.linear(given, self.weight, self.bias)
        return out.addmm_(given @ self.down.bfloat16(), self.up.bfloat16()) if self.rank else out


class Layer(nn.Module):
    def __init__(self, base: dict[str, Tensor], number: int, rank: int) -> None:
        super().__init__()
        self.base, self.name = base, f"encoder.layer.{number}"
        for job, names in PROJECTIONS.items():
            self.add_module(job, Adapted(base, [f"{self.name}.{name}" for name in names], rank))
        # Distances keep the base's projections, so they are constants.
        table = _norm(base["encoder.rel_embeddings.weight"], base, "encoder.LayerNorm")
        projected = functional.linear(table.bfloat16(), self.attend.weight, self.attend.bias)
        by_head = projected.view(len(table), 3, -1, HEAD_SIZE).permute(1, 2, 3, 0)
        self.distance_queries, self.distance_keys = by_head[0].contiguous(), by_head[1].contiguous()

    def forward(self, hidden: Tensor, layout: "Layout", first: int) -> Tensor:
        """Gives the rows from `first` on."""
        queries, keys, values = self.attend(hidden).view(len(hidden), 3, -1, HEAD_SIZE).permute(1, 2, 0, 3).contiguous()
        scale, heads = (3 * HEAD_SIZE) ** -0.5, len(queries)
        queries = queries[:, first:] * scale
        from_queries = queries @ self.distance_keys[..., layout.used]
        from_keys = keys @ (self.distance_queries[..., layout.used] * scale)
        scores = from_queries.gather(2, layout.distances[first:].expand(heads, -1, -1)) + layout.barred[first:]
        scores += from_keys.gather(2, layout.across[:, first:].expand(heads, -1, -1)).transpose(1, 2)
        weights = scores.baddbmm_(queries, keys.transpose(1, 2)).softmax(-1)
        hidden = hidden[first:] + self.merge((weights @ values).transpose(0, 1).flatten(1))
        hidden = _norm(hidden, self.base, f"{self.name}.attention.output.LayerNorm")
        hidden = hidden + self.narrow(functional.gelu(self.widen(hidden)))
        return _norm(hidden, self.base, f"{self.name}.output.LayerNorm")


class Layout:
    def __init__(self, encoded: Encoded) -> None:
        distances = encoded.distances
        self.used = slice(distances.min(), distances.max() + 1)
        self.distances = torch.from_numpy(distances - distances.min())
        self.across = self.distances.T.contiguous()
        self.barred = torch.from_numpy(~encoded.sees).bfloat16() * -1e4


class Network(nn.Module):
    def __init__(self, weights: Path, *, rank: int, frozen: int) -> None:
        super().__init__()
        base = {name.removeprefix("deberta."): each.float() for name, each in load_file(weights).items()}
        self.base, self.frozen = base, frozen
        count = sum(name.endswith("intermediate.dense.bias") for name in base)
        self.layers = nn.ModuleList(Layer(base, number, rank * (number >= frozen)) for number in range(count))
        size = len(base["pooler.dense.bias"])
        self.marks = nn.Parameter(torch.zeros(MARKS, size))
        self.late_marks = nn.Parameter(torch.zeros(MARKS, size))
        self.labels = nn.Parameter(base["classifier.weight"].clone())
        self.label_bias = nn.Parameter(base["classifier.bias"].clone())
        self.word = nn.Parameter(torch.zeros(size))
        self.mark_bias = nn.Parameter(torch.zeros(MARKS))

    def forward(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        """The doubt of each statement as a whole, and that of each token after the premise."""
        tokens, marks, layout = torch.from_numpy(encoded.tokens), torch.from_numpy(encoded.marks), Layout(encoded)
        hidden = _norm(self.base["embeddings.word_embeddings.weight"][tokens], self.base, "embeddings.LayerNorm")
        tables = {self.frozen: self.marks, len(self.layers) - LATE_LAYERS: self.late_marks}
        for number, layer in enumerate(self.layers):
            if number in tables:
                hidden = hidden + functional.embedding(marks, tables[number], padding_idx=0)
            hidden = layer(hidden, layout, encoded.premise_length if layer is self.layers[-1] else 0)
        pooler = self.base["pooler.dense.weight"], self.base["pooler.dense.bias"]
        labels = (
            functional.gelu(functional.linear(hidden[-len(encoded.words) :], *pooler)) @ self.labels.T + self.label_bias
        )
        by_token = hidden @ self.word + 10 * self.mark_bias[marks[encoded.premise_length :]] - 2
        return (labels[:, 1:].logsumexp(1) - labels[:, 0]) / 2, by_token
