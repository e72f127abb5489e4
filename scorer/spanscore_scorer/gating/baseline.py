"""What a comparison needs to know of an earlier run, and the file that keeps it in git."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, json

from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case, digest
from spanscore_scorer.datasets.stored import Database, open_store
from spanscore_scorer.gating.strictness import strict_standing
from spanscore_scorer.gating.verdict import Measure
from spanscore_scorer.goldens import REPLAYED
from spanscore_scorer.results.outcomes import Standing
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.results.stored_runs import load_record, newest_other_run

FORMAT_VERSION = 2
"""The first had no `usage`."""
MARKS: dict[Standing, str] = {
    "passed": "P",
    "failed": "F",
    "crashed": "X",
    "error": "E",
    "no_evidence": "E",
    "not_applicable": "-",
}

Marks = Annotated[str, Meta(pattern=r"\A[PFXE-]+\Z")]
"""A letter for each repeat, sorted, so that a file changes only when the counts do."""
Usage = dict[Measure, list[Annotated[float, Meta(ge=0, le=1e15)]]]
"""An amount for each repeat that answered. A measure that one of them lacks is left out."""


class BaselineGolden(Struct, frozen=True, forbid_unknown_fields=True):
    overall: Marks
    metrics: dict[str, Marks]
    given: str | None
    """A digest of the input; None for a conversation, or where it was not recorded."""
    expects: str
    """A digest of the expectations."""


class BaselineMetric(Struct, frozen=True, forbid_unknown_fields=True):
    method: str
    key: str
    settings: dict[str, Any]
    judge: str | None
    prompt_version: str | None


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    spanscore_baseline: int = FORMAT_VERSION
    run_id: str
    git_commit: str | None
    metrics: dict[str, BaselineMetric]
    goldens: Annotated[dict[str, BaselineGolden], Meta(min_length=1)]
    replayed: bool = False
    usage: dict[str, Usage] = {}
    """By golden. It differs in every run, so it is kept apart from the lines that a reviewer should read."""

    def amounts(self, golden_id: str, measure: Measure) -> list[float]:
        return self.usage.get(golden_id, {}).get(measure, [])


class _Version(Struct):
    spanscore_baseline: int


def baseline_of(run: RunRecord) -> Baseline:
    if not run.attempts or len(run.attempts) < run.planned:
        raise SpanscoreError(
            f"run {run.id} cannot be a baseline: it has {len(run.attempts)} of its {run.planned} attempts; run it again"
        )
    return outline(run)


def outline(run: RunRecord) -> Baseline:
    """A run in the form of a baseline, whether or not it is fit to be one."""
    prompts = {score.metric: score.prompt_version for score in run.scores if score.prompt_version}
    metrics = {
        name: BaselineMetric(
            record.method,
            record.key,
            record.settings,
            run.judge if record.method == "judge" else None,
            prompts.get(name),
        )
        for name, record in run.metrics.items()
    }
    goldens = {golden_id: _golden(attempts, metrics) for golden_id, attempts in run.by_golden().items()}
    return Baseline(
        run_id=run.id,
        git_commit=run.git_commit,
        metrics=metrics,
        goldens=goldens,
        replayed=any(REPLAYED in turn.metadata for one in run.attempts for turn in (one.case, *one.case.turns[:1])),
        usage=_usage(run),
    )


def _usage(run: RunRecord) -> dict[str, Usage]:
    """A crash is quick and cheap, so it is left out."""
    calls_models = any(attempt.case.model_calls for attempt in run.attempts)

    def spent(case: Case) -> dict[Measure, float | None]:
        if calls_models and not case.model_calls:  # answered from a cache, say
            return {"cost": 0, "tokens": 0, "latency": case.duration_ms}
        read, written = case.input_tokens, case.output_tokens
        tokens = None if read is None or written is None else read + written
        return {"cost": case.cost, "tokens": tokens, "latency": case.duration_ms}

    usage: dict[str, Usage] = {}
    for golden_id, attempts in run.by_golden().items():
        if repeats := [spent(attempt.case) for attempt in attempts if not (attempt.app_error or attempt.fault)]:
            usage[golden_id] = {
                measure: [float(f"{repeat[measure]:.6g}") for repeat in repeats]
                for measure in repeats[0]
                if all(repeat[measure] is not None for repeat in repeats)
            }
    return usage


def _golden(attempts: Sequence[Attempt], metrics: Iterable[str]) -> BaselineGolden:
    def marks(metric: str | None) -> str:
        return "".join(sorted((MARKS[strict_standing(attempt, metric)] for attempt in attempts), reverse=True))

    case = next((attempt for attempt in attempts if not (attempt.app_error or attempt.fault)), attempts[0]).case
    # A simulated user opens with other words each time.
    given = None if case.turns or case.input is None else _short_digest(case.input)
    return BaselineGolden(marks(None), {name: marks(name) for name in metrics}, given, _short_digest(case.expected))


def _short_digest(value: object) -> str:
    return digest(json.encode(value, order="sorted"))[:8]


def write_baseline(baseline: Baseline, path: str | os.PathLike[str]) -> None:
    """JSON with one line for each metric and each golden, in order of name."""

    def line(value: object) -> str:
        return json.format(json.encode(value, order="deterministic"), indent=0).decode()

    def field(name: str, value: object) -> str:
        if not (isinstance(value, dict) and value):
            return f"  {line(name)}: {line(value)}"
        rows = ",\n".join(f"    {line(key)}: {line(value[key])}" for key in sorted(value))
        return f"  {line(name)}: {{\n{rows}\n  }}"

    fields = ",\n".join(field(name, value) for name, value in msgspec.structs.asdict(baseline).items())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"{{\n{fields}\n}}\n", encoding="utf-8", newline="\n")


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    again = "make one with `spanscore gate --save-baseline FILE`"
    try:
        content = Path(path).read_bytes()
        if (version := json.decode(content, type=_Version).spanscore_baseline) not in (1, FORMAT_VERSION):
            raise SpanscoreError(f"the baseline {path} has format {version}, not {FORMAT_VERSION}; upgrade or {again}")
        baseline = json.decode(content, type=Baseline)
    except OSError as error:
        raise SpanscoreError(f"cannot read the baseline {path}: {error.strerror}; {again}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SpanscoreError(f"{path} is not a baseline file ({error}); {again}") from error
    for golden_id, golden in baseline.goldens.items():
        if golden.metrics.keys() != baseline.metrics.keys():
            raise SpanscoreError(f"in the baseline {path}, golden {golden_id} has other metrics than the file; {again}")
    return baseline


def find_baseline(reference: RunRecord | str | os.PathLike[str], run: RunRecord, db: Database) -> Baseline:
    """A path, or text that ends in .json or names a file, is a file. Other text is the id or name of a stored run."""
    if isinstance(reference, RunRecord):
        baseline = baseline_of(reference)
    elif not isinstance(reference, str) or _names_a_file(reference):
        baseline = read_baseline(reference)
    else:
        baseline = baseline_of(_stored(reference, run, db))
    if baseline.run_id == run.id:
        raise SpanscoreError(f"run {run.id} is its own baseline, which shows nothing; make a new run, or name another")
    return baseline


def _names_a_file(reference: str) -> bool:
    return reference.lower().endswith(".json") or os.path.isfile(reference)  # noqa: PTH113 - Path raises on a long name


def _stored(reference: str, run: RunRecord, db: Database) -> RunRecord:
    """A name that the run shares, as on the main branch, means the newest other run of that name that finished."""
    store = open_store(db)
    return load_record(newest_other_run(store, reference, run) or reference, db=store)


def check_same_metrics(baseline: Baseline, now: Baseline) -> None:
    differences = [
        f"{name} {difference}"
        for name in {**baseline.metrics, **now.metrics}
        for difference in _differences(baseline.metrics.get(name), now.metrics.get(name))
    ]
    if differences:
        raise SpanscoreError(
            f"the baseline was made with other metric settings: {'; '.join(differences)}. "
            "Use the same ones, or make a new baseline"
        )


def _differences(old: BaselineMetric | None, new: BaselineMetric | None) -> list[str]:
    if old is None or new is None:
        return ["is not in the baseline" if old is None else "is not in this run"]
    if old.key == new.key:
        return []
    before, after = (
        {"method": one.method, "judge": one.judge, "prompt version": one.prompt_version, **one.settings}
        for one in (old, new)
    )
    changed = [
        f"{name} was {before.get(name)!r:.80}, is {after.get(name)!r:.80}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]
    # A judge's address is part of the key too, but a local server or a CI job may get a new port each time.
    return changed or ([] if old.judge else ["is another kind of metric"])
