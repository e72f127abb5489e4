import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import spanscore
from spanscore_collector.store import Store
from spanscore_console.terminal.run import print_run
from spanscore_scorer import evaluate
from spanscore_scorer.results.stored_runs import save_run
from support.runs import run_of


def stored(goldens, **about):
    run = run_of(goldens, **about)
    save_run(Store(create=True), run)
    return run


def test_the_exit_code_is_the_verdict(cli):
    stored("P" * 10, name="main")
    stored("P" * 9 + "F")
    assert "Gate passed" in cli("gate", "--min-pass-rate", "0.9").stdout
    assert "is below the minimum of 95%" in cli("gate", "--min-pass-rate", "search=0.95", code=1).stdout
    assert "2 more repeats" in cli("gate", "--baseline", "main", code=3).stdout
    cli("gate", "--baseline", "main", "--min-pass-rate", "1", code=1)
    cli("gate", "main", "--min-pass-rate", "1")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("", "nothing to check"),
        ("--save-baseline b.json --junit j.xml", "nothing to check"),
        ("--min-pass-rate 90", "from 0 to 1"),
        ("--min-pass-rate 90%", "not a valid float"),
        ("--min-pass-rate 0.5 --min-pass-rate 0.6", "given twice"),
        ("--min-pass-rate other=0.5", "no metric 'other'"),
        ("--min-pass-rate 0.5 --tolerance 0.1", "needs --baseline"),
        ("--baseline main --tolerance 5", "from 0 to 1"),
        ("--baseline main", "no run 'main'"),
        ("--baseline latest", "its own baseline"),
        ("other --min-pass-rate 0.5", "no run 'other'"),
        ("--min-pass-rate 0.5 --db absent.duckdb", "absent.duckdb"),
    ],
)
def test_bad_usage_is_exit_code_two(cli, arguments, told):
    stored("P")
    assert told in cli("gate", *arguments.split(), code=2).stderr


def test_a_baseline_is_replaced_only_by_a_run_that_passes(cli):
    stored(["PPP", "FFF"])
    assert "3 of 6 passed" in cli("gate", "--save-baseline", "b.json").stderr
    better = stored(["PPP", "PPP"])
    cli("gate", "--baseline", "b.json", "--save-baseline", "b.json")
    stored(["PPP", "FFF"])
    cli("gate", "--baseline", "b.json", "--save-baseline", "b.json", code=1)
    assert json.loads(Path("b.json").read_text())["run_id"] == better.id


def test_reports_are_written_when_the_gate_fails_too(cli):
    stored("PF")
    options = ["gate", "--min-pass-rate", "1", "--junit", "out/j.xml", "--markdown", "out/s.md", "--format"]
    result = json.loads(cli(*options, "jsonl", code=1).stdout)
    assert (result["verdict"], result["goldens"][1]["stage"]) == ("fail", "retrieval")
    assert ElementTree.parse("out/j.xml").getroot().get("failures") == "2"
    assert "Gate failed" in Path("out/s.md").read_text("utf-8")
    [check] = csv.DictReader(io.StringIO(cli(*options, "csv", code=1).stdout))
    assert (check["name"], check["verdict"]) == ("minimum", "fail")


def test_a_run_stops_passing_once_it_is_pruned(cli):
    def app(question):
        with spanscore.session(question):
            return spanscore.tool(name="greet")(lambda: "Hello")()

    evaluate(app, [{"input": name, "expected_tools": ["greet"]} for name in ("ann", "bo")], ["tool_correctness"])
    cli("gate", "--min-pass-rate", "0.5")
    cli("prune", "--session", "ann")
    assert "lacks 1 attempt" in cli("gate", "--min-pass-rate", "0.5", code=1).stdout


def printed(run):
    out = io.StringIO()
    print_run(run, out)
    return " ".join(out.getvalue().split())


def test_a_printed_run_shows_rates_repeats_and_failures():
    text = printed(run_of(["PP PP", "PF P-", "FF EN"], inputs={"g2": "\x1b[2J"}))
    assert "answer local 100.0%" in text
    assert "3 0 2 (40.0%) 1 cases (all metrics) 50.0%" in text
    assert "1 passed 2 of 2, 1 passed 1 of 2, 1 passed 0 of 2" in text
    assert "(one of k tries passes) 50.0% 66.7% pass^k (all k pass) 50.0% 33.3%" in text
    assert 'Goldens that did not pass (1): "\\x1b[2J" (golden g2)' in text
    assert 'Flaky goldens (1): "question g1" (golden g1): passed 1 of 2 [stage retrieval]' in text
    assert f"search: search says no trace {3:032x}" in text


def test_an_empty_run_can_be_printed():
    assert "0 goldens" in printed(run_of([]))
