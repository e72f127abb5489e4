"""Builds a scored store of a given size. Each has the same landmarks, so a job on one of them is the same job."""

import json
import subprocess
import sys
import time
from pathlib import Path

import spanscore
from peers import report
from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Store
from spanscore_scorer import Faithfulness, Golden, evaluate, save_dataset
from spanscore_scorer.engine import plan_metrics
from spanscore_scorer.labelling.labels import Label, save_labels
from spanscore_scorer.labelling.queue import Pool, next_cases
from spanscore_scorer.registry import DEFAULT_METRICS
from timing.traffic import LONG_PROMPT_BYTES, SECOND, Traffic

SPANSCORE = Path(sys.executable).with_name("spanscore")
LARGE_TRACE, LARGE_SPANS = "5" * 32, 5000
GOLDENS, REPEATS = 200, 3
LONG_CONVERSATION, LONG_TURNS = "long-conversation", 200
LONG_PROMPT = "long-prompt"
LABELS = 50
REQUESTS_A_DRAIN = 16


def built(folder: Path, spans: int) -> Path:
    """The database in `folder`, which is made unless an earlier run finished it."""
    database, finished = folder / "spanscore.duckdb", folder / "finished"
    if finished.exists():
        return database
    if folder.exists():
        sys.exit(f"{folder} holds a store that was left unfinished; delete it")
    store = Store(database, create=True)
    _fill(store, spans)
    _add_large_trace(store)
    started = time.perf_counter()
    metrics = [f"--metric={'timing.quoted:Quoted' if name == 'faithfulness' else name}" for name in DEFAULT_METRICS]
    scoring = [SPANSCORE, "score", "--db", database, "--format", "jsonl", *metrics]
    subprocess.run(scoring, cwd=Path(__file__).parents[1], stdout=subprocess.DEVNULL, check=True)
    report("scoring them", time.perf_counter() - started, "s")
    _add_runs(store)
    _add_labels(store)
    finished.touch()
    return database


def pass_for_checked(store: Store) -> None:
    """Gives the stand-in's scores the key of today's checker. Or a `score` of the store would make them all again."""
    [plan] = plan_metrics([Faithfulness()], None)
    with store.write() as con:
        con.execute("UPDATE score_rows SET metric_key = ? WHERE metric = 'faithfulness'", [plan.key])


def _fill(store: Store, spans: int) -> None:
    traffic, now, seconds = Traffic(seed=1), time.time_ns(), 0.0
    for number, request in enumerate(traffic.requests(spans, now), 1):
        write_request(store.inbox, encode_spans(request))
        if number % REQUESTS_A_DRAIN == 0:
            seconds += _drain(store)
    traffic = Traffic(seed=2)
    chat = traffic.conversation(LONG_TURNS, LONG_CONVERSATION)
    landmarks = [span for left in range(LONG_TURNS, 0, -1) for span in traffic.turn(chat, now - left * SECOND)]
    landmarks += traffic.turn(traffic.conversation(1, LONG_PROMPT), now, prompt_bytes=LONG_PROMPT_BYTES)
    write_request(store.inbox, encode_spans(landmarks))
    report(f"storing {spans:,} spans", seconds + _drain(store), "s")


def _drain(store: Store) -> float:
    started = time.perf_counter()
    store.drain()
    return time.perf_counter() - started


def _add_large_trace(store: Store) -> None:
    [latest] = store.query("SELECT epoch_ns(max(start_time)) AS ns FROM traces").to_pylist()
    spans = []
    for number in range(1, LARGE_SPANS + 1):
        call = {"gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": json.dumps({"page": number})}
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "found " * 200, **call}
        is_root = number == 1
        start = latest["ns"] + number * 10**6
        ids = (LARGE_TRACE, f"{number:016x}", None if is_root else f"{1:016x}")
        times = (start, start + (LARGE_SPANS if is_root else 1) * 10**6)
        attributes = {"gen_ai.operation.name": "invoke_agent"} if is_root else tool
        spans.append(Span(*ids, "agent" if is_root else "search", *times, attributes, Resource(), Scope()))
    write_request(store.inbox, encode_spans(spans))


def _add_runs(store: Store) -> None:
    goldens = [Golden(input=str(number), expected_tools=["look_up"]) for number in range(GOLDENS)]
    look_up = spanscore.tool(name="look_up")(lambda order: {"order": order, "status": "shipped"})
    for name, forgotten in (("before", 20), ("after", 4)):

        def answer(order: str, forgotten: int = forgotten) -> str:
            return look_up(order)["status"] if int(order) % forgotten else "I do not know."

        evaluate(spanscore.agent(answer), goldens, ["tool_correctness"], repeats=REPEATS, name=name, db=store)
    save_dataset("orders", goldens, db=store)


def _add_labels(store: Store) -> None:
    with store.write() as con:
        draws = next_cases(con, Pool(metric="faithfulness", method="local"), LABELS)
        verdict = {"metric": "faithfulness", "labeller": "benchmark", "chosen": "queue"}
        save_labels(con, [Label(case_id=draw.case_id, passed=draw.case_id[0] > "2", **verdict) for draw in draws])
