"""A metric that runs a trained model: its identity, a long `score`, and its lane in `serve`."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from spanscore_collector.store import Store
from spanscore_console.terminal import progress
from spanscore_scorer import (
    Case,
    Faithfulness,
    LocalMetric,
    SpanscoreError,
    evaluate,
    gate,
    not_applicable,
    score_cases,
)
from spanscore_scorer.calling import cores, stopwatch
from spanscore_scorer.datasets.case_files import as_cases
from spanscore_scorer.engine import plan_metrics
from spanscore_scorer.grounding import FOLDER_VARIABLE, IDENTITY, KNOWN_MISSES
from spanscore_scorer.grounding.checker import loading
from spanscore_scorer.grounding.checker.base import ModelUnavailable
from spanscore_scorer.grounding.checker.loading import CHECKER, Checker
from spanscore_scorer.service import ServiceSettings, Watch, lanes
from support import slow_checks
from support.otlp import as_protobuf
from support.serving import SPANSCORE, serve, wait_until
from support.slow_checks import Slow, measured
from support.stores import rows, send
from support.traffic import answer

SLOW = ("--metric", "support.slow_checks:Slow")
PARAPHRASE = {"output": "Northwind bought Halden.", "retrieval_context": ["Northwind has acquired Halden."]}
TESTS = str(Path(slow_checks.__file__).parents[1])


@pytest.fixture
def store():
    return Store(create=True)


def arrive(store, numbers):
    send(store, [answer(number, bad=number % 5 == 0) for number in numbers])
    store.drain()


def unload_checker(monkeypatch):
    for name, value in vars(Checker()).items():
        monkeypatch.setattr(CHECKER, name, value)


def lane_on(store):
    settings = ServiceSettings(db=str(store.path), config="")
    return lanes.ModelLane(store, settings, plan_metrics([Slow()], None), Watch())


def test_other_weights_make_other_scores_and_refuse_a_baseline(store, cli, monkeypatch):
    arrive(store, range(1, 4))
    cli("score", *SLOW), cli("score", *SLOW)
    assert len(measured()) == 3
    cases = [{"output": "Good."}]
    before = evaluate(cases=cases, metrics=[Slow()])
    monkeypatch.setattr(Slow, "local_model", "weights-2")
    cli("score", *SLOW)
    assert len(measured()) == 3 + 1 + 3
    with pytest.raises(SpanscoreError, match=r"weights-1.*weights-2|weights-2.*weights-1"):
        gate(evaluate(cases=cases, metrics=[Slow()]), baseline=before)


def test_a_score_made_without_the_model_is_made_again_and_the_summary_says_how(store, cli):
    arrive(store, range(1, 6))
    Path("no-model").touch()
    summary = cli("score", *SLOW, "--show", "none").stdout
    assert "The model was missing for slow in 5. Run `spanscore download`" in summary and "doctor" not in summary
    Path("no-model").unlink()
    assert "download" not in cli("score", *SLOW).stdout
    assert rows(store, "SELECT count(*), count(*) FILTER (passed) FROM scores") == [(5, 4)]


def test_a_setting_named_model_is_the_metrics_own():
    class Mine(LocalMetric):
        model: str

        def measure(self, case):
            return not_applicable(self.model)

    [score] = score_cases([Case(id="1")], [Mine(name="mine", model="tiny")])
    assert (score.reason, score.settings) == ("tiny", {"model": "tiny", "threshold": 1, "version": 1})


def test_the_summary_says_how_to_get_the_checker_or_else_what_it_misses(cli, monkeypatch, tmp_path):
    Path("cases.jsonl").write_text(json.dumps(PARAPHRASE))
    with monkeypatch.context() as lacking:
        unload_checker(lacking)
        lacking.setenv(FOLDER_VARIABLE, str(tmp_path))
        without = cli("score", "--cases", "cases.jsonl", "--show", "none").stdout
    assert without.count("spanscore download") == 1 and KNOWN_MISSES not in without
    assert cli("score", "--cases", "cases.jsonl").stdout.count(KNOWN_MISSES) == 1
    assert score_cases([PARAPHRASE], ["faithfulness"])[0].settings["local_model"] == IDENTITY
    assert KNOWN_MISSES not in cli("score", "--cases", "cases.jsonl", "--metric", "loop_detection").stdout


def test_a_model_runs_on_each_core(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 2)
    cases = [Case(id=str(number), output="Good." if number % 2 else "Bad.") for number in range(10)]
    scores = score_cases(cases, [Slow(seconds=0.02), "loop_detection"])
    assert [score.passed for score in scores[::2]] == [False, True] * 5
    assert len({thread for _, thread in measured()}) == 2


def test_an_interrupted_score_has_saved_its_work_and_goes_on(store, cli, monkeypatch):
    arrive(store, range(1, 41))
    Path("hold-after").write_text("20")
    monkeypatch.setenv("PYTHONPATH", TESTS)
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"  # a background job ignores it
    start += "from spanscore_scorer.scoring import pacing; pacing.BATCH_SECONDS = 0;" + SPANSCORE[-1]
    with subprocess.Popen([*SPANSCORE[:-1], start, "score", *SLOW], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: rows(store, "SELECT count(*) FROM scores")[0][0] >= 16)
        process.send_signal(signal.SIGINT)
        assert any("Run the same command again" in line for line in iter(process.stderr.readline, ""))
        Path("hold-after").unlink()
    saved, before = rows(store, "SELECT count(*) FROM scores")[0][0], len(measured())
    assert before < 30  # what was only queued is dropped
    assert " 80.0% " in cli("score", *SLOW).stdout
    assert len(measured()) - before == 40 - saved


def test_a_long_score_says_how_long_and_suggests_a_sample(store, cli, monkeypatch):
    arrive(store, range(1, 41))
    ticks = iter(range(0, 10**6, 10))
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    said = cli("score", *SLOW).stderr
    assert said.count("--sample 0.") == 1 and "you can interrupt" in said
    assert " of 40, about " in said and " min left." in said
    assert "left" not in cli("score", "--metric", "loop_detection").stderr


def test_a_lane_that_cannot_keep_up_scores_a_weighted_sample_and_later_the_rest(store, monkeypatch):
    monkeypatch.setattr(lanes, "MODEL_BACKLOG", 60)
    arrive(store, range(1, 401))
    lane = lane_on(store)
    lane.step(), lane.step()
    assert lane.status.sample == 0.125 and "weighted sample" in lane.news
    [(cases, traffic, low, high)] = rows(store, "SELECT cases, traffic, low, high FROM pass_rates(1)")
    assert cases < 100 and 300 < traffic < 500 and low < 0.8 < high
    assert rows(store, "SELECT max(case_id) FROM scores")[0][0] > f"{350:032x}"  # the newest traffic is in it
    while lane.step():
        pass
    assert (lane.status.sample, lane.news, len(measured())) == (1, None, 400)
    assert rows(store, "SELECT cases, traffic, pass_rate FROM pass_rates(1)") == [(400, 400, 0.8)]


def test_a_lane_without_its_model_tries_one_case_now_and_then(store, monkeypatch):
    monkeypatch.setattr(lanes, "MODEL_PROBE_SECONDS", 1000)
    arrive(store, range(1, 11))
    Path("no-model").touch()
    lane = lane_on(store)
    while lane.step():
        pass
    assert len(measured()) == 10 and "spanscore download" in lane.news
    restarted = lane_on(store)
    while restarted.step():
        pass
    assert len(measured()) == 11 and restarted.status.model_missing
    Path("no-model").unlink()
    later = time.monotonic() + 1001
    monkeypatch.setattr(lanes, "time", type("Clock", (), {"monotonic": lambda: later}))
    while lane.step():
        pass
    assert (len(measured()), lane.news) == (21, None)
    assert rows(store, "SELECT count(passed) FROM scores") == [(10,)]


def test_a_download_is_not_taken_for_a_hang(monkeypatch):
    def download():
        time.sleep(0.02)
        running.append(stopwatch.longest_running())
        raise ModelUnavailable("the connection broke")

    running = []
    monkeypatch.setattr(loading, "find_base", download)
    unload_checker(monkeypatch)
    Watch().call("a measurement", Faithfulness().measure, as_cases([PARAPHRASE])[0])
    assert running == [0]
    assert Watch().call("another", lambda: time.sleep(0.02) or stopwatch.longest_running()) >= 0.02


def test_serve_stores_and_runs_the_quick_metrics_while_a_model_is_busy(store, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", TESTS)
    store.config.write_text(f'[collections.live."{SLOW[1]}"]\n[collections.live.loop_detection]\n')
    Path("hold-after").write_text("0")
    with serve(store.path, "--no-grpc", "--collection", "live") as collector:
        for first in (1, 6):
            collector.post(as_protobuf([answer(number) for number in range(first, first + 5)]))
            wait_until(lambda: measured() and collector.health()["scoring"].get("free", {}).get("done") == first + 4)  # noqa: B023
        assert collector.health()["scoring"]["model"]["done"] == 0
        Path("hold-after").unlink()
        wait_until(lambda: collector.health()["scoring"]["model"]["done"] == 10)
