"""Trains the checker's adapter on one core. A stage can go on from the checkpoint of an earlier one."""

import random
import time
from collections import Counter, defaultdict
from pathlib import Path

import click
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from curriculum import EXCESS, SHARES, streams
from lessons import Lesson
from network import Network
from spanscore_scorer.grounding.checker.encoding import Encoded, encode, read_tokenizer

RANK, FROZEN = 48, 4
_TOKENS_A_STEP = 1300
_WARM_UP = 15


def loss_of(network: Network, encoded: Encoded, lesson: Lesson, excess: float) -> Tensor:
    """The shipped doubt is the mean of a statement's own and its worst word's. Each of the three is taught."""
    whole, by_token = network(encoded)
    worst, marked = [], []
    for (start, offsets), label in zip(encoded.words, lesson.labels, strict=True):
        own = by_token[start : start + len(offsets) + 1]
        begin, end = label.words or (0, 0)
        inside = [place for place, (left, right) in enumerate(offsets) if left < end and right > begin]
        worst.append(own.max())
        marked.append((own[inside].max() + own[inside].mean()) / 2 if inside else own.max())
    doubts = torch.stack([whole, torch.stack(marked), (whole + torch.stack(worst)) / 2]) + excess
    if lesson.labels[0].wrong is None:  # one of them is
        return binary_cross_entropy_with_logits(doubts.amax(1), torch.full((3,), 0.98), reduction="sum")
    wanted = torch.tensor([0.98 if label.wrong else 0.002 for label in lesson.labels]).expand(3, -1)
    return binary_cross_entropy_with_logits(doubts, wanted, reduction="sum")


@click.command(help=__doc__)
@click.option("--datasets", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--base", type=click.Path(exists=True, path_type=Path), required=True, help="The base model's folder.")
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The checkpoint to write.")
@click.option("--resume", type=click.Path(exists=True, path_type=Path), help="A checkpoint, or an adapter.")
@click.option("--tokens", type=int, required=True, help="How many to train on.")
@click.option("--rate", type=(float, float), default=(4e-4, 0), help="The learning rate at the start and at the end.")
@click.option("--seed", default=0)
def main(
    datasets: Path, base: Path, out: Path, resume: Path | None, tokens: int, rate: tuple[float, float], seed: int
) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    tokenizer = read_tokenizer(base)
    network = Network(base / "model.safetensors", rank=RANK, frozen=FROZEN)
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    if resume and resume.suffix == ".safetensors":
        trained = {name: each for name, each in load_file(resume).items() if not name.endswith(".centre")}
        network.load_state_dict({"layers." * ("." in name) + name: each for name, each in trained.items()})
    elif resume:
        saved = torch.load(resume)
        network.load_state_dict(saved["network"])
        optimiser.load_state_dict(saved["optimiser"])
    supply = streams(datasets, random.Random(seed))
    used: Counter[str] = Counter()
    losses = defaultdict(list)
    step, started = 0, time.monotonic()
    while (done := used.total()) < tokens:
        step += 1
        while used.total() < done + _TOKENS_A_STEP:
            source = min(SHARES, key=lambda name: (used[name] + 300) / SHARES[name])
            for lesson in next(supply[source]):
                encoded = encode(lesson.reading, tokenizer)
                loss = loss_of(network, encoded, lesson, EXCESS.get(source, 0))
                (loss / 100).backward()
                used[source] += len(encoded.tokens)
                losses[source].append((loss.item() / 3, len(lesson.labels)))
        optimiser.param_groups[0]["lr"] = (rate[0] + (rate[1] - rate[0]) * done / tokens) * min(1, step / _WARM_UP)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        if step % 60 == 0 or used.total() >= tokens:
            torch.save({"network": network.state_dict(), "optimiser": optimiser.state_dict()}, out.with_suffix(".new"))
            out.with_suffix(".new").replace(out)
            means = (
                f"{name} {sum(loss for loss, _ in found) / sum(n for _, n in found):.3f}"
                for name, found in sorted(losses.items())
            )
            click.echo(f"{used.total():,} tokens, {time.monotonic() - started:.0f} s: {', '.join(means)}")
            losses.clear()


if __name__ == "__main__":
    main()
