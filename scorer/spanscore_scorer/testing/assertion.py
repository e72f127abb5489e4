"""`assert_test`: one golden or one ready-made case, as a test."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore_scorer.gating.decision import check_share, meets
from spanscore_scorer.gating.soundness import ONLY_LOOPS, only_loops_checked
from spanscore_scorer.gating.strictness import strict_count
from spanscore_scorer.gating.text import golden_lines, printable
from spanscore_scorer.goldens import AnyGolden
from spanscore_scorer.metric import Metric
from spanscore_scorer.results.outcomes import UNSCORED
from spanscore_scorer.results.run_view import view_of
from spanscore_scorer.runs.apps import App
from spanscore_scorer.runs.evaluation import APPLICATION_LOOP, Evaluation
from spanscore_scorer.runs.run import Run
from spanscore_scorer.testing.gathering import gatherers
from spanscore_scorer.testing.merging import encode_part


def assert_test(
    test_case: Any,
    metrics: Iterable[Metric | str] | None = None,
    *,
    app: Callable[..., Any] | App | str | None = None,
    min_pass_rate: float = 1.0,
    **options: Any,
) -> Run:
    """Raises AssertionError, with the reason and the stage, unless the test case passes.

    Under pytest, all the calls of a session are stored as one run.

    Args:
        test_case: With `app`, a golden to call it on. Without, a ready-made case: a dict with the fields of a row of
            a cases file, such as input, actual_output and retrieval_context.
        min_pass_rate: The share of the repeats that must pass.
        options: Those of `evaluate`, such as repeats, judge and db.
    """
    __tracebackhide__ = True
    gathered = gatherers[-1] if gatherers else []
    place = len(gathered)
    gathered.append(None)  # stays so if the evaluation breaks off
    check_share("a minimum pass rate", min_pass_rate)
    if app is None and isinstance(test_case, AnyGolden):
        raise SpanscoreError("a golden has no answer to score yet: pass the application as app=")

    given: dict[str, Any] = {"cases": [test_case]} if app is None else {"app": app, "goldens": [test_case]}
    evaluation = Evaluation(metrics=metrics, **given, **options)
    run = APPLICATION_LOOP.run(evaluation.run(stored=False))
    if unchecked := only_loops_checked(run):  # such attempts must not pass in the session's run either
        attempts = (structs.replace(one, fault=ONLY_LOOPS) if one.passed else one for one in run.attempts)
        run = structs.replace(run, attempts=tuple(attempts))
    gathered[place] = encode_part(evaluation.store.path, run)
    unscored = any(attempt.standing(metric) in UNSCORED for attempt in run.attempts for metric in run.metrics)
    passed, total = strict_count(run, None)
    if unscored or unchecked or not meets(passed / total, min_pass_rate):
        raise AssertionError(_failure_text(run))
    return run


def _failure_text(run: Run) -> str:
    """The first fault, then whatever else went wrong in any repeat."""
    [golden] = view_of(run).goldens
    others = (
        f"{score.metric}: {score.reason}"
        for attempt in run.failures
        for score in attempt.scores
        if attempt.standing(score.metric) in ("failed", *UNSCORED) and not (attempt.fault or attempt.app_error)
    )
    also = [f"  also {printable(reason)}" for reason in dict.fromkeys(others) if reason != golden.reason]
    return "\n".join([*golden_lines(golden), *also])
