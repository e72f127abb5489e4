import asyncio
import re
import sys
from pathlib import Path

import pytest

import spanscore_scorer
from spanscore.errors import SpanscoreError
from spanscore_collector.case import Case
from spanscore_scorer import (
    AnswerRelevancy,
    Faithfulness,
    Judge,
    JudgedMetric,
    LocalMetric,
    LoopDetection,
    custom_metric,
    score_cases,
    scored,
)
from spanscore_scorer.engine import start_engine
from spanscore_scorer.metric import Metric
from spanscore_scorer.registry import BUILT_IN, choose_metrics, metric_class
from spanscore_scorer.results import rates
from spanscore_scorer.results.outcomes import case_outcome, first_fault
from spanscore_scorer.results.rates import Tally
from spanscore_scorer.results.summary import Batch, Summary

CASE = Case(id="a", input="Hi", output="Hello", output_span_id="0" * 15 + "1")


def returning(value, name="own", **settings):
    return custom_metric(name=name, **settings)(lambda case: value)


@pytest.mark.parametrize(
    ("value", "status", "score", "passed"),
    [
        (True, "scored", 1, True),
        (False, "scored", 0, False),
        (0.7, "scored", 0.7, True),
        ((0.69, "close"), "scored", 0.69, False),
        (None, "not_applicable", None, None),
        (float("nan"), "error", None, None),
        (1.5, "error", None, None),
        ("no", "error", None, None),
        ([], "error", None, None),
        ((True, "half an emoji \ud83e"), "error", None, None),
        (scored(0, passed=False, reason="No.", stage="genration"), "error", None, None),
        (scored(1, passed=True, reason="Yes.", span_ids=[7]), "error", None, None),
        (score_cases([CASE], [custom_metric(lambda case: True)])[0], "scored", 1, True),
    ],
)
def test_what_a_function_returns_never_passes_by_accident(value, status, score, passed):
    [result] = score_cases([CASE], [returning(value, threshold=0.7)])
    assert (result.status, result.score, result.passed) == (status, score, passed)


def test_an_exception_is_that_results_error_alone():
    @custom_metric
    def short(case):
        return len(case.output) < 10

    first, second = score_cases([Case(id="silent"), CASE], [short])
    assert (first.status, first.reason.split(":")[0]) == ("error", "TypeError")
    assert (second.metric, second.passed, second.span_ids) == ("short", True, (CASE.output_span_id,))


def test_scoring_works_inside_a_running_loop_and_with_an_async_function():
    @custom_metric
    async def polite(case):
        await asyncio.sleep(0)
        return case.output == "Hello"

    async def notebook():
        return score_cases([CASE], [polite])

    assert asyncio.run(notebook())[0].passed


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([], "no metrics"),
        ([Faithfulness], "is not a metric"),
        ([LoopDetection(), LoopDetection()], "two metrics are named loop_detection"),
        ([AnswerRelevancy()], "needs a judge"),
        ([Faithfulness(method="judge")], "needs a judge"),
    ],
)
def test_what_cannot_be_scored_as_asked_is_refused_even_with_a_key_at_hand(metrics, message, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-consent")
    with pytest.raises(SpanscoreError, match=message):
        score_cases([CASE], metrics)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([True, None], "passed"),
        ([True, False], "failed"),
        ([True, "broken"], "unchecked"),
        ([False, "broken"], "failed"),
        ([None, None], "unchecked"),
    ],
)
def test_a_case_passes_only_if_all_that_applied_passed(values, verdict):
    metrics = [returning(value, f"m{index}") for index, value in enumerate(values)]
    assert case_outcome(score_cases([CASE], metrics)) == verdict


def test_failures_are_blamed_on_the_earliest_stage_and_errors_stand_beside_the_rate():
    metrics = [
        custom_metric(name="words")(lambda case: {"a": False, "b": True, "c": "broken"}[case.id]),
        custom_metric(name="search", stage="retrieval")(lambda case: case.id != "a"),
    ]
    scores = score_cases([Case(id=name) for name in "abc"], metrics)
    summary = Summary()
    summary.add(Batch(scores))
    assert first_fault(scores).score.metric == "search"
    assert [(count.stage, count.cases) for count in summary.first_stages] == [("retrieval", 1)]
    words, _, whole = summary.rates
    assert (whole.rate, whole.unchecked) == (words.rate, words.unchecked) == (0.5, 1)
    assert whole.unchecked_share == pytest.approx(1 / 3)


def test_every_exported_metric_has_its_name():
    exported = [getattr(spanscore_scorer, name) for name in spanscore_scorer.__all__]
    classes = {cls for cls in exported if isinstance(cls, type) and issubclass(cls, Metric)} - {Metric}
    named = {cls.model_fields["name"].default: cls for cls in classes if not cls.__abstractmethods__}
    assert named == {name: metric_class(name) for name in BUILT_IN}


def test_the_docs_name_every_export():
    root = Path(__file__).resolve().parents[2]
    manual = "\n".join(page.read_text("utf-8") for page in [root / "README.md", *root.glob("docs/*.md")])
    named = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`.*?`|\n### [^\n]*", manual, re.DOTALL))))
    named |= {metric_class(name).__name__ for name in named.intersection(BUILT_IN)}
    assert sorted(set(spanscore_scorer.__all__) - named) == []


def test_a_file_is_never_mistaken_for_another_of_the_same_name(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for folder in ("lax", "strict"):
        Path(folder).mkdir()
        Path(folder, "twin_checks.py").write_text(f"def check(case): return {folder == 'lax'}")
    assert score_cases([CASE], ["lax/twin_checks.py:check"])[0].passed
    with pytest.raises(SpanscoreError, match="the name twin_checks is taken by"):
        score_cases([CASE], ["strict/twin_checks.py:check"])


CONFIG = """
[collections.support.tool_correctness]
ignore = ["get_*"]
[collections.support.strict]
metric = "faithfulness"
threshold = 0.9
[collections.typo.faithfulness]
treshold = 0.9
[collections.bare.tool_correctness]
ignore = "get_*"
"""


def test_a_collection_gives_metrics_their_settings():
    config = Path("spanscore.toml")
    config.write_text(CONFIG, "utf-8-sig")
    tools, strict = choose_metrics(collection="support", config=config)
    assert (tools.ignore, strict.name, strict.threshold, type(strict)) == (("get_*",), "strict", 0.9, Faithfulness)
    assert choose_metrics(["tool_correctness"], collection="support", config=config) == [tools]
    for collection, message in [("typo", "treshold: there is no such"), ("bare", "ignore"), ("x", "it has support")]:
        with pytest.raises(SpanscoreError, match=message):
            choose_metrics(collection=collection, config=config)


def test_an_edit_to_the_users_metric_class_is_never_answered_from_earlier_scores():
    def verdict(passed, earlier):
        class Own(LocalMetric):
            def measure(self, case):
                return scored(passed, passed=passed, reason="")

        async def work():
            async with start_engine([Own(name="own")]) as engine:
                return await engine.score([CASE], earlier={(old.case_id, old.metric_key): old for old in earlier})

        return asyncio.run(work())

    assert verdict(False, earlier=verdict(True, earlier=[]))[0].passed is False


def test_pooling_sessions_keeps_the_rate_and_about_the_same_interval(monkeypatch):
    def tallied():
        tally = Tally()
        for n in range(4000):
            tally.add("passed" if n % 5 > 1 else "failed", cluster=f"chat {n % 2000}")
        return tally

    exact = tallied()
    monkeypatch.setattr(rates, "MOST_CLUSTERS", 300)
    pooled = tallied()
    assert len(pooled._clusters) <= 600
    assert pooled.totals().estimate.value == exact.totals().estimate.value == 0.6
    assert pooled.totals().estimate == pytest.approx(exact.totals().estimate, abs=0.005)


def test_a_metric_that_exits_is_an_error_and_ends_nothing():
    class Judged(JudgedMetric):
        async def ask(self, case, judge):
            sys.exit(0)

    metrics = [custom_metric(lambda case: sys.exit(0), name="local"), Judged(name="judged")]
    scores = score_cases([{"output": "Hi"}], metrics, judge=Judge("m", dry_run=True))
    assert [(score.status, score.reason) for score in scores] == [("error", "SystemExit: 0")] * 2
