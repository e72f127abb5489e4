"""Cost, tokens and latency in a comparison."""

import json
import random

import pytest
from click.testing import CliRunner
from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore_collector import Store
from spanscore_collector.case import ModelCall
from spanscore_console.cli import main
from spanscore_scorer import gate
from spanscore_scorer.goldens import REPLAYED
from spanscore_scorer.results.stored_runs import save_run
from spanscore_scorer.statistics.ratios import change_interval
from support.runs import run_of

COSTS = [0.001, 0.002, 0.004, 0.009]


def spending(costs, *, ms=None, letters=None, metadata=None):
    run = run_of(letters or ["P"] * len(costs))
    attempts = []
    for attempt, cost, duration in zip(run.attempts, costs, ms or [100] * len(costs), strict=True):
        calls = () if cost == 0 else (ModelCall(cost=cost, input_tokens=90, output_tokens=10),)
        case = structs.replace(attempt.case, model_calls=calls, duration_ms=duration, metadata=metadata or {})
        attempts.append(structs.replace(attempt, case=case))
    return structs.replace(run, attempts=tuple(attempts))


def check(name, run, baseline, limit=0.2):
    result = gate(run, baseline=baseline, **{f"max_{name}_increase": limit})
    return next(check for check in result.checks if check.name == name)


def test_a_dearer_model_is_shown_in_every_report_without_being_asked():
    result = gate(spending([cost * 17 for cost in COSTS]), baseline=spending(COSTS))
    assert result.passed
    assert "cost $0.00400 to $0.0680 an attempt on 4 goldens (17.0 times; 95% interval 17.0 times" in str(result)
    assert "| tokens | 100 | 100 | +0.0% | +0.0% to +0.0% | 4 |" in result.to_markdown()
    assert "17.0 times" in result._repr_html_()
    assert [(one.measure, round(one.change)) for one in result.comparison.usage] == [
        ("cost", 16),
        ("tokens", 0),
        ("latency", 0),
    ]


@pytest.mark.parametrize(
    ("factors", "verdict"),
    [([17] * 4, "fail"), ([1.2] * 4, "pass"), ([0.5] * 4, "pass"), ([3, 0.5, 2, 1], "inconclusive")],
)
def test_a_limit_on_cost(factors, verdict):
    run = spending([cost * factor for cost, factor in zip(COSTS, factors, strict=True)])
    assert check("cost", run, spending(COSTS)).verdict == verdict


def test_a_single_golden_is_compared_by_its_repeats():
    before = spending(COSTS[:3], ms=[100, 104, 98], letters=["PPP"])
    assert check("latency", spending(COSTS[:3], ms=[201, 196, 210], letters=["PPP"]), before).verdict == "fail"
    assert check("latency", spending([1], ms=[300]), spending([1])).verdict == "inconclusive"


def test_what_is_unknown_never_passes():
    before = spending(COSTS)
    partly, wholly = (check("cost", spending(costs), before) for costs in ([*COSTS[:3], None], [None] * 4))
    assert partly.verdict == wholly.verdict == "inconclusive"
    assert "unknown for 1 golden: a model has no price" in partly.message
    assert "unknown in the run" in wholly.message
    replayed = check("latency", spending(COSTS, ms=[1] * 4, metadata={REPLAYED: True}), before)
    assert (replayed.verdict, "only the run was replayed" in replayed.message) == ("inconclusive", True)


def test_a_crash_saves_nothing_and_a_cached_answer_does():
    before = spending([0.01] * 4)
    crashed = gate(spending([0.01, 0.01, 0.01, 0.0001], letters=["P", "P", "P", "X"]), baseline=before)
    assert (crashed.comparison.usage[0].change, crashed.comparison.usage[0].goldens) == (0, 3)
    assert gate(spending([0.01, 0.01, 0, 0]), baseline=before).comparison.usage[0].change == pytest.approx(-0.5)


def test_baseline_files_with_and_without_usage(tmp_path):
    path, dearer = tmp_path / "baseline.json", spending([cost * 2 for cost in COSTS])
    spending(COSTS).save_baseline(path)
    assert check("cost", dearer, path).verdict == "fail"

    first = {name: value for name, value in json.loads(path.read_text()).items() if name not in ("usage", "replayed")}
    path.write_text(json.dumps(first | {"spanscore_baseline": 1}))
    assert gate(dearer, baseline=path).passed
    assert "make a new baseline" in check("cost", dearer, path).message


def test_the_command(tmp_path):
    spending(COSTS).save_baseline(path := tmp_path / "baseline.json")
    save_run(Store(None, create=True), spending(COSTS, ms=[150] * 4))
    limits = ["--max-cost-increase", "0", "--max-latency-increase", "0.25"]
    result = CliRunner().invoke(main, ["gate", "--baseline", str(path), *limits])
    assert result.exit_code == 1
    assert "latency 100 ms to 150 ms an attempt on 4 goldens (+50.0%" in result.output
    assert "a rise of more than the 25% allowed" in result.output
    assert "--max-cost-increase needs --baseline" in CliRunner().invoke(main, ["gate", *limits]).output


@pytest.mark.parametrize("limit", [20, -0.1, float("nan"), "20%"])
def test_a_limit_is_a_share(limit):
    with pytest.raises(SpanscoreError, match=r"such as 0\.2 for 20% more"):
        gate(spending(COSTS), baseline=spending(COSTS), max_cost_increase=limit)


@pytest.mark.parametrize("goldens", [5, 30])
def test_the_interval_covers_the_true_change(goldens):
    draw, covered = random.Random(0).lognormvariate, 0
    for _ in range(400):
        sizes = [draw(0, 0.7) for _ in range(goldens)]
        low, high = change_interval([(size * draw(0, 0.3), 1.3 * size * draw(0, 0.3)) for size in sizes])
        covered += low <= 0.3 <= high
    assert 0.89 <= covered / 400 <= 0.98
