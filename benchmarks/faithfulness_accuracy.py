"""How often faithfulness is right on labelled answers that it was not trained on, and what it costs.

Without --datasets it uses only the model-written answers in this repository. A row with no score counts as wrong,
whatever its label.
"""

import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from msgspec import structs

from spanscore_collector.case import Case
from spanscore_collector.rebuild.transcript import read_transcript
from spanscore_scorer import Faithfulness, Judge, score_cases
from spanscore_scorer.datasets.case_files import read_cases
from spanscore_scorer.result import Score

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "training"), str(ROOT / "tests")]
from lessons import part_of, read_rows  # noqa: E402
from support.support_answers import short_answers  # noqa: E402

TARGETS = {"ragtruth-qa": 0.80, "ragtruth-summary": 0.70, "ragtruth-data2txt": 0.78, "begin": 0.85, "wice": 0.75}
TARGET_MS, TARGET_MB = 300, 1000


def labelled(folder: Path | None) -> Iterator[tuple[str, list[Case]]]:
    if folder:
        everyday = list(read_cases(folder / "faithfulness-everyday.jsonl"))
        yield "everyday", everyday
        yield "conversations", list(map(_conversation, read_rows(folder / "faithfulness-agent-conversations.jsonl.gz")))
        for name in TARGETS:
            cases = read_cases(folder / f"faithfulness-{name}.jsonl")
            yield name, [case for case in cases if part_of(case.metadata["group"]) == "test"]
    yield "short answers", list(short_answers())


def _conversation(row: dict[str, Any]) -> Case:
    labels = {"faithful": row["faithful"], "planted": (row.get("planted") or {}).get("text")}
    return structs.replace(read_transcript(row["id"], row["messages"]), metadata=labels)


def describe(pairs: list[tuple[Case, Score]]) -> str:
    right = [score.passed for case, score in pairs if case.metadata["faithful"]]
    wrong = [score.passed for case, score in pairs if not case.metadata["faithful"]]
    passed, caught = right.count(True), wrong.count(False)
    text = f"right: {passed}/{len(right)} pass, {right.count(False)} fail; "
    text += f"wrong: {caught}/{len(wrong)} fail, {wrong.count(True)} pass"
    if planted := [_is_found(case.metadata["planted"], score) for case, score in pairs if case.metadata.get("planted")]:
        text += f"; planted: {sum(planted)}/{len(planted)} found at their claim"
    return f"{text}; balanced accuracy {(passed / len(right) + caught / len(wrong)) / 2:.3f}"


def _is_found(planted: str, score: Score) -> bool:
    failed = [claim["text"] for claim in (score.details or {}).get("claims", ()) if claim["verdict"] == "unsupported"]
    return any(text in planted or planted.strip() in text for text in failed)


@click.command(help=__doc__)
@click.option("--datasets", "folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, metavar="SET", help="Measure only these sets.")
@click.option("--judge", "model", metavar="MODEL", help="Measure this judge instead of the local method.")
@click.option("--base-url", help="The judge's OpenAI-compatible endpoint.")
def main(folder: Path | None, only: tuple[str, ...], model: str | None, base_url: str | None) -> None:
    judge = Judge(model, base_url=base_url) if model else None
    clock = time.perf_counter if judge else time.process_time
    if not judge:
        started = clock()
        score_cases(
            [{"output": "It left on time.", "retrieval_context": ["The train was punctual."]}], [Faithfulness()]
        )
        click.echo(f"Loading the checker took {clock() - started:.1f} s of CPU.")
    for name, cases in labelled(folder):
        if only and name not in only:
            continue
        started = clock()
        pairs = list(zip(cases, score_cases(cases, [Faithfulness()], judge=judge), strict=True))
        target = f" (target {TARGETS[name]})" if name in TARGETS else ""
        click.echo(f"{name}: {describe(pairs)}{target}; {(clock() - started) * 1000 / len(cases):.0f} ms a case")
        english = [pair for pair in pairs if pair[0].metadata.get("lang", "en") == "en"]
        if len(english) < len(pairs):
            click.echo(f"  in English: {describe(english)}")
            click.echo(f"  in other languages: {describe([pair for pair in pairs if pair not in english])}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    click.echo(f"Peak memory {peak:.0f} MB. Targets: {TARGET_MS} ms for an everyday answer, and {TARGET_MB} MB.")


if __name__ == "__main__":
    main()
