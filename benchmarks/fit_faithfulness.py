"""Fits the weights of the local faithfulness method and writes them to the scorer's grounding/weights.json.

An answer fails if any claim does, so the model is fitted through a soft maximum over each answer's claims. Where
people marked the unsupported spans, the claims' own labels are a second term of the loss.
"""

import json
import random
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit

from spanscore_collector.case import Case
from spanscore_scorer.datasets.case_files import read_cases
from spanscore_scorer.grounding.examined import Examined
from spanscore_scorer.grounding.examiner import examine

ROOT = Path(__file__).resolve().parents[1]
WEIGHTS = ROOT / "scorer/spanscore_scorer/grounding/weights.json"
DATASETS = ("ragtruth-qa", "ragtruth-summary", "ragtruth-data2txt", "begin", "wice")
AGENT_ANSWERS = "agent answers"
AGENT_RUNS = "successful tau-bench runs"
# These may count for a claim or against it. Every other feature is a reason for doubt, and its weight is not negative.
SIGNED = ("claim_count", "prose_claim_count", "long_new_words", "answer_rewording", "addresses_user")
SHARPNESS = 8.0
PENALTY = 0.002
CLAIM_LOSS = 1.5
FALSE_PASS_COST = 2

datasets_option = click.option(
    "--datasets",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=ROOT.parent / "shared/datasets",
    help="The folder of faithfulness-*.jsonl files.",
)


@dataclass
class Row:
    dataset: str
    case: Case
    claims: list[Examined]

    @property
    def faithful(self) -> bool:
        return bool(self.case.metadata["faithful"])

    @property
    def cost(self) -> float:
        """Of getting it wrong. Passing an agent's false answer is the worst mistake."""
        return FALSE_PASS_COST if self.dataset == AGENT_ANSWERS and not self.faithful else 1

    @property
    def is_open(self) -> bool:
        """Nothing but its wording decides it."""
        return not any(claim.findings for claim in self.claims) and any(claim.wording for claim in self.claims)


def labelled_cases(folder: Path) -> dict[str, list[Case]]:
    cases = {name: list(read_cases(folder / f"faithfulness-{name}.jsonl")) for name in DATASETS}
    return cases | {AGENT_ANSWERS: written_answers(*sorted(ROOT.glob("tests/scorer/*_answers.toml")))}


def written_answers(*paths: Path) -> list[Case]:
    read_answers = runpy.run_path(str(ROOT / "tests/support/support_answers.py"))["read_answers"]
    return [case for path in paths for case in read_answers(path)]


def successful_runs(folder: Path) -> list[Case]:
    """Nobody labelled their claims. They are taken as faithful, which most are, to show how real agents talk."""
    runs = [case for path in sorted(folder.glob("trajectories-tau-*.jsonl")) for case in read_cases(path)]
    return [replace(run, metadata=run.metadata | {"faithful": True}) for run in runs if run.metadata["success"]]


def examine_all(folder: Path) -> list[Row]:
    """A row for each labelled answer, and for each turn of a successful run that makes a claim."""
    rows = [Row(name, case, list(examine(case))) for name, cases in labelled_cases(folder).items() for case in cases]
    for run in successful_runs(folder):
        rows += [
            Row(AGENT_RUNS, run, list(claims)) for _, claims in groupby(examine(run), key=lambda claim: claim.turn)
        ]
    return rows


def fit(rows: Sequence[Row]) -> dict[str, float]:
    """Each dataset's two classes weigh the same but for their cost, as they do in balanced accuracy."""
    sizes = {
        key: sum((row.dataset, row.faithful) == key for row in rows)
        for key in {(row.dataset, row.faithful) for row in rows}
    }
    rows = [row for row in rows if row.is_open]
    claims = [(number, claim) for number, row in enumerate(rows) for claim in row.claims if claim.wording]
    wordings = [claim.wording.features for _, claim in claims if claim.wording]
    names = sorted(wordings[0])
    features = np.array([[wording[name] for name in names] for wording in wordings])
    owner = np.array([number for number, _ in claims])
    starts = np.searchsorted(owner, np.arange(len(rows)))
    unfaithful = np.array([not row.faithful for row in rows], dtype=float)
    importance = np.array([row.cost / sizes[row.dataset, row.faithful] for row in rows])
    marked = np.array([_is_marked(claim, rows[number].case) for number, claim in claims], dtype=float)
    claim_importance = np.array(["spans" in rows[number].case.metadata for number, _ in claims], dtype=float)
    claim_importance *= CLAIM_LOSS * np.where(marked, 1 / max(marked.sum(), 1), 1 / max(claim_importance.sum(), 1))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias, claim_bias = parameters[:-2], parameters[-2], parameters[-1]
        doubts = features @ weights
        worst = np.logaddexp.reduceat(SHARPNESS * doubts, starts) / SHARPNESS
        answers, alone = worst + bias, doubts + claim_bias
        total = importance @ (np.logaddexp(0, answers) - unfaithful * answers)
        total += claim_importance @ (np.logaddexp(0, alone) - marked * alone) + PENALTY * weights @ weights
        answer_slope = importance * (expit(answers) - unfaithful)
        claim_slope = claim_importance * (expit(alone) - marked)
        slope = answer_slope[owner] * np.exp(SHARPNESS * (doubts - worst[owner])) + claim_slope
        return total, np.r_[features.T @ slope + 2 * PENALTY * weights, answer_slope.sum(), claim_slope.sum()]

    bounds = [(None if name in SIGNED else 0, None) for name in names] + [(None, None)] * 2
    weights = minimize(loss, np.zeros(len(names) + 2), jac=True, method="L-BFGS-B", bounds=bounds).x[:-2]
    # Scoring uses the plain maximum, so the bias is set for that: by accuracy, smoothed so as not to chase single rows.
    worst = np.maximum.reduceat(features @ weights, starts)
    bias = max(
        np.linspace(-worst.max(), -worst.min(), 400),
        key=lambda bias: importance @ expit(4 * (2 * unfaithful - 1) * (worst + bias)),
    )
    return {name: round(float(weight), 3) for name, weight in [("bias", bias), *zip(names, weights, strict=True)]}


def _is_marked(examined: Examined, case: Case) -> bool:
    claim = examined.claim
    return any(span["start"] < claim.end and claim.start < span["end"] for span in case.metadata.get("spans", ()))


def cross_validated(rows: Sequence[Row], *, seed: int, folds: int = 5) -> Iterator[tuple[Row, dict[str, float]]]:
    """Each row with weights that were fitted without any row of its group."""
    groups = sorted({(row.dataset, row.case.metadata["group"]) for row in rows})
    random.Random(seed).shuffle(groups)
    fold_of = {group: place % folds for place, group in enumerate(groups)}
    for fold in range(folds):
        held_out = [fold_of[row.dataset, row.case.metadata["group"]] == fold for row in rows]
        weights = fit([row for row, out in zip(rows, held_out, strict=True) if not out])
        yield from ((row, weights) for row, out in zip(rows, held_out, strict=True) if out)


@click.command(help=__doc__)
@datasets_option
def main(folder: Path) -> None:
    text = json.dumps(fit(examine_all(folder)), indent=2)
    WEIGHTS.write_text(text + "\n", "utf-8")
    click.echo(text)


if __name__ == "__main__":
    main()
