"""Runs, scores and gate results as DataFrames and in a notebook."""

import sys

import msgspec
import pytest

from spanscore_scorer import SpanscoreError, custom_metric, gate, score_cases
from support.pages import Html
from support.runs import run_of


@pytest.fixture
def run():
    return run_of(["PP PP", "FX PX", "PP NP"], inputs={"g1": "<script>$1 or $2</script>"})


def test_a_run_has_a_row_for_each_attempt(run):
    frame = run.to_pandas()
    assert list(frame["outcome"]) == ["passed", "passed", "failed", "failed", "unchecked", "passed"]
    assert list(frame["first_fault"].dropna()) == ["retrieval", "application"]
    assert (frame["search"].sum(), frame["answer"].count()) == (4, 4)


def test_scores_stay_a_list_and_have_a_row_each(run):
    scores = score_cases([{"output": "Hi"}], [custom_metric(name="kind")(lambda case: (0.5, "Half."))])
    assert scores.to_pandas()[["metric", "score", "reason"]].to_numpy().tolist() == [["kind", 0.5, "Half."]]
    assert msgspec.json.encode(scores) == msgspec.json.encode(list(scores))
    assert len(run.scores.to_pandas()) == 12
    assert "reason" in score_cases([], ["loop_detection"]).to_pandas()


def test_a_gate_has_a_row_for_each_check(run):
    frame = gate(run, min_pass_rate=0.5, metric_minimums={"search": 0.9}, max_unscored=1).to_pandas()
    assert frame[["name", "verdict", "passed"]].to_numpy().tolist() == [
        ["minimum", "fail", 4],
        ["scored", "pass", 4],
        ["minimum", "pass", 3],
    ]


def test_a_notebook_gets_tables_in_which_text_stays_text(run):
    page = Html(run._repr_html_())
    assert "cases (all metrics) 60.0%" in page.text and "g1 1 <script>$1 or $2</script> failed retrieval" in page.text
    assert "script" not in {tag for tag, _ in page.elements}
    assert "Gate failed" in Html(gate(run, min_pass_rate=1)._repr_html_()).text
    assert Html(run_of("P" * 60).scores._repr_html_()).text.endswith("and 10 more; to_pandas() has them all")


def test_without_pandas_the_error_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(SpanscoreError, match="pip install pandas"):
        run.to_pandas()
