"""The store alone: how fast it drains the 2 KB spans of ingest.py, and how fast it answers afterwards.

The drain's figures include decoding and rebuilding the cases. Each root comes one request after the rest of its trace,
as in real traffic, so each batch has to join spans to stored ones. With --large, the spans have 100 KB prompts instead,
and the figures are the memory that storing, exporting and pruning them takes.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ingest import SPANSCORE, Traffic
from peers import report
from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.read.recipes import recipes

REQUESTS_PER_DRAIN = 16


def megabytes(usage):
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def fill(store, spans):
    cpu = wall = stored = 0
    count = max(spans // 512, 1)
    traffic = Traffic(count, lag=1)
    for number in range(1, count + 1):
        write_request(store.inbox, traffic.body(number - 1))
        if number % REQUESTS_PER_DRAIN == 0 or number == count:
            cpu, wall = cpu - time.process_time(), wall - time.perf_counter()
            stored += store.drain().spans
            cpu, wall = cpu + time.process_time(), wall + time.perf_counter()
    report(f"drain of {stored:,} spans", stored / wall, "spans/s", at_least=15_000)
    report("CPU a span", cpu * 1e6 / stored, "us")
    report("disk a span", store.path.stat().st_size / stored, "bytes", at_most=1200)
    report("peak memory", megabytes(resource.getrusage(resource.RUSAGE_SELF)), "MB", at_most=500)


def large_spans(store, count, folder):
    rng = random.Random(0)
    words = [rng.randbytes(3).hex() for _ in range(3000)]

    def send_one():
        prompt = " ".join(rng.choices(words, k=14_000))
        attributes = {"openinference.span.kind": "LLM", "input.value": prompt, "output.value": "Done."}
        ids, now = (rng.randbytes(16).hex(), rng.randbytes(8).hex(), None), time.time_ns()
        write_request(store.inbox, encode_spans([Span(*ids, "chat", now, now, attributes, Resource({}), Scope(""))]))

    for _ in range(count):
        send_one()
    for arguments in ["sql", "SELECT 1"], ["export", Path(folder, "export")], ["prune", "--user", "nobody"]:
        process = subprocess.Popen([SPANSCORE, *arguments, "--db", store.path], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        name = "the drain" if arguments[0] == "sql" else arguments[0]
        report(f"peak memory of {name}, with {count:,} spans of 100 KB", megabytes(usage), "MB", at_most=500)
    report("storing one more", median_ms(lambda: (send_one(), store.drain()), 9), "ms")


def median_ms(work, times=5):
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * 1e3


def one_trace(store, folder):
    """Traces of any age, in turn with those of a small store, so that other work on the machine slows both alike."""
    small = Store(Path(folder, "small.duckdb"), create=True)
    traffic = Traffic(2, lag=0)
    for number in range(2):
        write_request(small.inbox, traffic.body(number))
    sample = "SELECT trace_id FROM traces USING SAMPLE 21 ROWS (reservoir, 0)"
    ids = {one: one.query(sample)["trace_id"].to_pylist() for one in (small, store)}
    times = {one: [] for one in ids}
    for _ in range(21):
        for one, left in ids.items():
            cpu, wall = time.process_time(), time.perf_counter()
            assert one.spans(left.pop())
            times[one].append((time.perf_counter() - wall, time.process_time() - cpu))
    (small_wall, small_cpu), (wall, cpu) = (map(statistics.median, zip(*of, strict=True)) for of in times.values())
    report("one trace", wall * 1e3, "ms", at_most=100)
    report("  over the time that it takes among 1,024 spans", wall / small_wall, "x", at_most=1.3)
    report("  the same in CPU time", cpu / small_cpu, "x")


def ask(store):
    def rows(query):
        with store.read() as con:
            return con.execute(query).fetchall()

    def load(selection, expected):
        assert sum(map(len, store.cases(selection))) == expected

    ids = [trace_id for (trace_id,) in rows("SELECT trace_id FROM traces WHERE is_case ORDER BY start_time")]
    chosen, first = random.Random(0).sample(ids, min(1000, len(ids))), min(100_000, len(ids))
    for name, query, target in [
        ("one trace, in SQL", f"FROM spans WHERE trace_id = '{chosen[0]}'", 100),
        ("latency and tokens by model", recipes()["tokens-by-model"].sql, 300),
        ("the latest 50 traces", "FROM traces ORDER BY start_time DESC LIMIT 50", 300),
        ("50 slow traces", "FROM traces WHERE duration_ms > 900 AND NOT error ORDER BY cost DESC LIMIT 50", 300),
    ]:
        report(name, median_ms(lambda query=query: rows(query)), "ms", at_most=target)
    scattered = median_ms(lambda: load(Selection(trace_ids=chosen), len(chosen)), 1)
    report(f"{len(chosen):,} scattered cases", scattered, "ms", at_most=2000)
    oldest = Selection(
        where=f"trace_id IN (SELECT trace_id FROM traces WHERE is_case ORDER BY start_time LIMIT {first})"
    )
    report(f"{first:,} cases in order", median_ms(lambda: load(oldest, first), 1), "ms", at_most=2000)
    command = [SPANSCORE, "sql", "--db", store.path, "SELECT count(*) FROM spans"]
    report("a small `spanscore sql`", median_ms(lambda: subprocess.check_output(command)), "ms", at_most=500)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=2_000_000, help="how many to add; 0 only queries --db")
    parser.add_argument("--db", type=Path, help="keep the database here")
    parser.add_argument("--large", type=int, metavar="N", help="use N spans of 100 KB instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = Store(options.db or Path(folder, "bench.duckdb"), create=True)
        if options.large:
            large_spans(store, options.large, folder)
            return
        if options.spans:
            fill(store, options.spans)
        one_trace(store, folder)
        ask(store)


if __name__ == "__main__":
    main()
