"""A real local cluster with two workers, and the exports of several collectors."""

import socket
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from spanscore_collector.store import Store
from spanscore_scorer.distributed import cluster
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scripted import ScriptedModel
from support.otlp import START_NS, log
from support.stores import agent_trace, rows, send
from support.traffic import CHECKS, answer, json_rows

STORED = "SELECT * EXCLUDE (scored_at) FROM score_rows ORDER BY case_id, metric"
# The first process to meet question 150 says who it is, and then waits to be killed.
STALLING = """
import os, time
from pathlib import Path

def stalls(case):
    folder = Path({folder!r})
    (folder / f"worker-{{os.getpid()}}").touch()
    if case.input == "Question 150" and (folder / "stall").exists():
        (folder / "stall").rename(folder / f"stalled-{{os.getpid()}}")
        time.sleep(120)
    return len(case.input) % 2 == 0
"""


@pytest.fixture(scope="module")
def on_ray():
    if find_spec("ray") is None:  # not imported here, because it reads its settings as it loads
        pytest.skip("the ray extra is not installed")
    before = set(psutil.Process().children(recursive=True))
    with cluster.ray_cluster(workers=2):
        yield lambda: set(psutil.Process().children(recursive=True)) - before


@pytest.fixture
def score(cli):
    return lambda *args, **options: json_rows(cli("score", "--format", "jsonl", *args, **options))


def filled(name, *batches):
    store = Store(name, create=True)
    for records in batches:
        send(store, records)
    return store


def traces(numbers):
    def one(n):
        about = {"session": f"talk-{n // 4}", "start_ns": START_NS + n * 10**9, "failing": n % 5 == 0}
        return agent_trace(n, question=f"Question {n if n == 150 else n % 12}", **about)  # spares the checker

    return [span for number in numbers for span in one(number)]


def test_scores_equal_the_single_process_ones_also_when_a_worker_is_killed(on_ray, score, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("stalling_checks.py").write_text(STALLING.format(folder=str(tmp_path)))
    names = ["faithfulness", "loop_detection", "error_recovery", "stalling_checks:stalls"]
    metrics = [part for name in names for part in ("--metric", name)]
    alone, spread = filled("alone.duckdb", traces(range(1, 201))), filled("spread.duckdb", traces(range(1, 201)))
    expected, killed = score(*metrics, "--db", alone.path), []

    def kill_the_stalled_worker():
        deadline = time.monotonic() + 100
        while not (marks := list(tmp_path.glob("stalled-*"))) and time.monotonic() < deadline:
            time.sleep(0.02)
        [worker] = [process for process in on_ray() if marks[0].name == f"stalled-{process.pid}"]
        worker.kill()
        killed.append(worker.pid)

    Path("stall").touch()
    (killer := threading.Thread(target=kill_the_stalled_worker, daemon=True)).start()
    assert score(*metrics, "--db", spread.path, "--engine", "ray") == expected
    killer.join()
    assert (len(killed), len(expected)) == (1, 800)
    assert len(list(tmp_path.glob("worker-*"))) >= 3  # this process, the killed worker and another
    assert rows(spread, STORED) == rows(alone, STORED)

    made = rows(spread, "SELECT max(scored_at) FROM scores WHERE metric = 'faithfulness'")
    for args in [(), ("--sample", 0.3), ("--conversations",)]:
        assert score(*args, "--db", spread.path, "--engine", "ray") == score(*args, "--db", alone.path)
    assert rows(spread, "SELECT max(scored_at) FROM scores WHERE metric = 'faithfulness' AND trace_id NOTNULL") == made


def test_another_process_joins_by_address_and_sends_its_own_metric(on_ray, tmp_path):
    filled("spanscore.duckdb", [answer(number, bad=number == 1) for number in range(1, 4)])
    (tmp_path / "elsewhere").mkdir()
    Path("elsewhere/checks.py").write_text(CHECKS)
    address = sys.modules["ray"].get_runtime_context().gcs_address
    command = [Path(sys.executable).with_name("spanscore"), "score", "--engine", "ray", "--ray-address", address]
    options = ["--metric", "elsewhere/checks.py:good", "--format", "jsonl"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True, timeout=120)
    assert [row["passed"] for row in json_rows(done)] == [False, True, True]


def test_the_local_cluster_listens_on_loopback_and_has_no_api_server(on_ray):
    def addresses(process):
        return [one.laddr.ip for one in process.net_connections("tcp") if one.status == "LISTEN"]

    processes = [process for process in on_ray() if process.status() != psutil.STATUS_ZOMBIE]
    listening = {address.removeprefix("::ffff:") for process in processes for address in addresses(process)}
    assert listening
    assert listening <= {"127.0.0.1", "::1"}
    assert not [process for process in processes if any(part.endswith("/dashboard.py") for part in process.cmdline())]


def test_the_judges_concurrency_and_spend_cap_hold_on_a_cluster(on_ray, cli):
    store = filled("spanscore.duckdb", [answer(number) for number in range(1, 121)])
    reply, at_once, most = verdicts_by(lambda block, blocks: "relevant"), [], []

    def slowly(request):
        at_once.append(request)
        most.append(len(at_once))
        time.sleep(0.01)
        at_once.pop()
        return reply(request)

    with ScriptedModel(slowly) as model:
        judge = ("--judge", "gpt-4o", "--judge-url", model.base_url, "--judge-concurrency", 2, "--max-cost", 0.1)
        metrics = ("--metric", "answer_relevancy", "--metric", "loop_detection")
        assert "spend cap" in cli("score", "--engine", "ray", *metrics, *judge, code=2).stderr
    [(judged, cost)] = rows(store, "SELECT count(*), sum(judge_cost) FROM scores WHERE method = 'judge'")
    assert (max(most) <= 2, judged == len(model.requests), 0.05 < cost <= 0.1) == (True, True, True)


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_exports_are_merged_as_if_one_collector_had_seen_everything(request, cli, score, engine):
    if engine == "ray":
        request.getfixturevalue("on_ray")
    split, note = traces([30]), [log("slow", trace=30)]
    whole = filled("whole.duckdb", traces(range(1, 31)), note)
    first = filled("first.duckdb", traces(range(1, 19)), split[:2])
    second = filled("second.duckdb", traces(range(15, 30)), split[1:], note)
    cli("export", "lake [1]", "--db", first.path)
    cli("export", "lake 2", "--db", second.path)
    merged = ("--export", "lake [1]", "--export", "lake 2", "--db", "merged.duckdb")
    sampled = ("--sample", 0.5, "--stratify", "model", "--where", "trace_id IN (SELECT trace_id FROM tool_calls)")
    for args in [sampled, (), ("--conversations",)]:
        assert score(*merged, *args, "--engine", engine) == score("--db", whole.path, *args) != []
    assert rows(Store("merged.duckdb"), STORED) == rows(whole, STORED)
    assert cli("trends", *merged).stdout == cli("trends", "--db", whole.path).stdout


def test_an_address_where_nothing_listens_is_refused_at_once(cli, monkeypatch):
    filled("spanscore.duckdb", [answer(1)])
    monkeypatch.setattr(cluster, "find_spec", bool)
    monkeypatch.delitem(sys.modules, "ray", raising=False)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unused.getsockname()[1]}", "no-port"):
            assert "cannot reach" in cli("score", "--engine", "ray", "--ray-address", address, code=2).stderr


@pytest.fixture
def stand_in(monkeypatch):
    """The names of Ray that are replaced, and an `init` that starts nothing."""

    def init(*args, **options):
        raise AssertionError("Ray was started")

    private = SimpleNamespace(
        worker=SimpleNamespace(print_to_stdstream=print),
        ray_constants=SimpleNamespace(ENABLE_RAY_CLUSTER=True),
        node=SimpleNamespace(Node=type("Node", (), {"start_api_server": init})),
    )
    errors = SimpleNamespace(RayError=ConnectionError)
    ray = SimpleNamespace(_private=private, is_initialized=lambda: False, init=init, exceptions=errors)
    modules = {"ray": ray, "ray._private": private} | {f"ray._private.{n}": one for n, one in vars(private).items()}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(cluster, "find_spec", bool)
    filled("spanscore.duckdb", [answer(1)])
    return private


@pytest.mark.parametrize(
    "name", ["worker.print_to_stdstream", "ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server", "node.Node"]
)
def test_a_ray_that_lacks_a_name_is_refused_before_it_starts(cli, stand_in, name):
    owner, _, last = name.rpartition(".")
    delattr(attrgetter(owner)(stand_in), last)
    assert f"lacks ray._private.{name}" in cli("score", "--engine", "ray", code=2).stderr


def test_joining_a_cluster_never_starts_one(cli, stand_in, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    for address in ("auto", "local"):
        assert "should be HOST:PORT" in cli("score", "--engine", "ray", "--ray-address", address, code=2).stderr


def test_without_ray_the_message_says_how_to_install_it(cli, monkeypatch):
    filled("spanscore.duckdb", [answer(1)])
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install 'spanscore[ray]'" in cli("score", "--engine", "ray", code=2).stderr
