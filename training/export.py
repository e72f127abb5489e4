"""Writes a checkpoint as the adapter that ships, and the ONNX graph into which the weights are filled at load."""

from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256
from itertools import count, islice
from pathlib import Path

import click
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from curriculum import KEPT_BACK
from lessons import from_example
from network import Adapted, Network
from spanscore_scorer.grounding.checker import weights
from spanscore_scorer.grounding.checker.encoding import encode, read_tokenizer
from spanscore_scorer.grounding.checker.weights import HEAD_SIZE, LATE_LAYERS
from train import FROZEN, RANK
from written import read_examples

PACKAGE = Path(weights.__file__).parent
HEADS_AT_ONCE = 2  # attention takes memory by the square of the tokens for each


class Graph:
    """`graph.Add(a, b)` adds a node and gives the name of its output."""

    def __init__(self, filled: dict[str, np.ndarray]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.tensors = [_placeholder(name, array) for name, array in filled.items()]
        self._numbers = count()

    def __getattr__(self, kind: str):
        def add(*inputs: object, **attributes: object) -> str:
            names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
            self.nodes.append(helper.make_node(kind, names, [name := f"v{next(self._numbers)}"], **attributes))
            return name

        return add

    def _constant(self, value: object) -> str:
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.tensors.append(numpy_helper.from_array(array, name := f"c{next(self._numbers)}"))
        return name

    def name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def heads(self, hidden: str) -> None:
        pooled = self.Gemm(self.Gather(hidden, "firsts"), "pooler.dense.weight", "pooler.dense.bias", transB=1)
        labels = self.Gemm(self.Gelu(pooled, domain="com.microsoft"), "trained.labels", "trained.label_bias", transB=1)
        against = self.ReduceLogSumExp(self.Gather(labels, [1, 2], axis=1), [1], keepdims=0)
        self.name(self.Div(self.Sub(against, self.Gather(labels, 0, axis=1)), 2.0), "statements")
        by_mark = self.Sub(self.Mul(self.Gather("trained.mark_bias", self.past_premise("marks", 0)), 10.0), 2.0)
        self.name(self.Add(self.MatMul(hidden, "trained.word"), by_mark), "words")

    def past_premise(self, value: str, axis: int) -> str:
        return self.Slice(value, "premise", [2**31], [axis])

    def norm(self, hidden: str, name: str) -> str:
        return self.LayerNormalization(hidden, f"{name}.scale", f"{name}.shift", epsilon=1e-7)

    def project(self, given: str, name: str) -> str:
        """In eight bits. Some channels are always large, so means are taken out. Each token has its own scale."""
        given = self.Sub(given, f"{name}.centre")
        largest = self.Max(self.ReduceMax(self.Abs(given), [1]), 1e-6)
        small = self.QuantizeLinear(self.Div(given, largest), 1 / 127, np.uint8(128))
        product = self.MatMulIntegerToFloat(
            small, f"{name}.weight", 1 / 127, f"{name}.scale", np.uint8(128), domain="com.microsoft"
        )
        return self.Add(self.Mul(product, largest), f"{name}.bias")

    def attend(self, parts: str, name: str, first: int, wanted: Callable[[str, int], str]) -> str:
        own = [first], [first + HEADS_AT_ONCE]
        parts = self.Slice(parts, *own, [1])
        queries, keys, values = (self.Gather(parts, number) for number in range(3))
        queries, along, across = wanted(queries, 1), wanted("along", 1), wanted("across", 2)
        by_distance = []
        for content, table, distances in ((queries, "distance_keys", along), (keys, "distance_queries", across)):
            used = self.Slice(self.Slice(f"{name}.{table}", *own, [0]), "nearest", "farthest", [2])
            by_distance.append(self.GatherElements(self.MatMul(content, used), distances, axis=2))
        by_content = self.MatMul(queries, self.Transpose(keys, perm=[0, 2, 1]))
        scores = self.Sum(by_content, by_distance[0], self.Transpose(by_distance[1], perm=[0, 2, 1]))
        return self.MatMul(self.Softmax(self.Add(scores, wanted("barred", 0))), values)

    def layer(self, hidden: str, name: str, heads: int, *, is_last: bool) -> str:
        """Nothing reads what the last layer makes of the premise, so it leaves those tokens out."""
        wanted = self.past_premise if is_last else lambda value, _: value
        parts = self.Transpose(
            self.Reshape(self.project(hidden, f"{name}.attend"), [0, 3, heads, HEAD_SIZE]), perm=[1, 2, 0, 3]
        )
        groups = [self.attend(parts, name, first, wanted) for first in range(0, heads, HEADS_AT_ONCE)]
        mixed = self.Reshape(self.Transpose(self.Concat(*groups, axis=0), perm=[1, 0, 2]), [0, -1])
        hidden = self.norm(self.Add(wanted(hidden, 0), self.project(mixed, f"{name}.merge")), f"{name}.attended")
        wide = self.Gelu(self.project(hidden, f"{name}.widen"), domain="com.microsoft")
        return self.norm(self.Add(hidden, self.project(wide, f"{name}.narrow")), f"{name}.done")


def _placeholder(name: str, array: np.ndarray) -> TensorProto:
    tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="filled at load")
    return tensor


def build_graph(filled: dict[str, np.ndarray]) -> onnx.ModelProto:
    graph = Graph(filled)
    layers, heads = sum(name.endswith("attend.weight") for name in filled), len(filled["0.distance_keys"])
    spread = graph.Concat([HEADS_AT_ONCE], graph.Shape("distances"), axis=0)
    for name, distances in (("along", "distances"), ("across", graph.Transpose("distances"))):
        graph.name(graph.Expand(distances, spread), name)
    hidden = graph.norm("embeddings", "embedded")
    for number in range(layers):
        if table := {FROZEN: "trained.marks", layers - LATE_LAYERS: "trained.late_marks"}.get(number):
            hidden = graph.Add(hidden, graph.Gather(table, "marks"))
        hidden = graph.layer(hidden, str(number), heads, is_last=number == layers - 1)
    graph.heads(hidden)
    inputs = {
        "embeddings": (TensorProto.FLOAT, ["tokens", heads * HEAD_SIZE]),
        "marks": (TensorProto.INT64, ["tokens"]),
        "distances": (TensorProto.INT32, ["tokens", "tokens"]),
        "barred": (TensorProto.FLOAT, ["tokens", "tokens"]),
        "nearest": (TensorProto.INT64, [1]),
        "farthest": (TensorProto.INT64, [1]),
        "premise": (TensorProto.INT64, [1]),
        "firsts": (TensorProto.INT64, ["asked"]),
    }
    declared = [helper.make_tensor_value_info(name, *form) for name, form in inputs.items()]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None]) for name in ("statements", "words")]
    body = helper.make_graph(graph.nodes, "checker", declared, outputs, graph.tensors)
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(body, opset_imports=sets, ir_version=9)


@torch.no_grad()
def centres(network: Network, tokenizer: Tokenizer) -> dict[str, torch.Tensor]:
    """The mean input of each projection, over some of the training examples."""
    means = defaultdict(list)
    for name, module in network.named_modules():
        if isinstance(module, Adapted):
            module.register_forward_pre_hook(lambda _, given, name=name: means[name].append(given[0].float().mean(0)))
    examples = [each for each in read_examples("*-01") if not each.case.id.startswith(KEPT_BACK)]
    for example in examples[::12]:
        for lesson in islice(from_example(example, []), 1):
            network(encode(lesson.reading, tokenizer))
    return {f"{name}.centre": torch.stack(found).mean(0) for name, found in means.items()}


@click.command(help=__doc__)
@click.argument("checkpoint", type=click.Path(exists=True, path_type=Path))
@click.option("--base", type=click.Path(exists=True, path_type=Path), required=True, help="The base model's folder.")
def main(checkpoint: Path, base: Path) -> None:
    torch.set_num_threads(1)
    trained = torch.load(checkpoint)["network"]
    network = Network(base / "model.safetensors", rank=RANK, frozen=FROZEN)
    network.load_state_dict(trained)
    trained |= centres(network, read_tokenizer(base))
    adapter = {name.removeprefix("layers."): each.half().numpy() for name, each in trained.items()}
    save_file(adapter, PACKAGE / "adapter.safetensors")
    (PACKAGE / "adapter.safetensors").chmod(0o644)
    click.echo(f"adapter-{sha256((PACKAGE / 'adapter.safetensors').read_bytes()).hexdigest()[:10]}")
    (PACKAGE / "graph.onnx").write_bytes(build_graph(dict(weights.Weights(base).of_graph())).SerializeToString())


if __name__ == "__main__":
    main()
