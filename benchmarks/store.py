"""The store alone: how fast it drains the harness's 2 KB spans, and how fast it answers afterwards.

The drain's figures include decoding and rebuilding the cases. Every request ends in the middle of a trace, as in real
traffic, so each batch has to join spans to stored ones.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from peers import HARNESS, report
from spanscore.inbox import write_request
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.recipes import recipes

REQUESTS_PER_DRAIN = 16
DISTINCT_REQUESTS = 24  # their text recurs too far apart for compression to notice


def requests(count):
    sys.path.insert(0, str(HARNESS))
    from ingest import make_batch

    rng = random.Random(2)
    templates = [make_batch(rng, 0)[0] for _ in range(min(count, DISTINCT_REQUESTS))]
    start_ns, held_back = time.time_ns() - 86400 * 10**9, []
    for number in range(count):
        request = TracesData.FromString(templates[number % len(templates)])
        spans = request.resource_spans[0].scope_spans[0].spans
        ids = {b"": b""}
        for span in spans:
            for field, size in ("trace_id", 16), ("span_id", 8), ("parent_span_id", 8):
                setattr(span, field, ids.setdefault(getattr(span, field), rng.randbytes(size)))
            span.start_time_unix_nano += start_ns + number * 128 * 10**6
            span.end_time_unix_nano += start_ns + number * 128 * 10**6
        late = [spans.pop() for _ in range(2 if number < count - 1 else 0)]
        spans.extend(held_back)
        held_back = late
        yield request.SerializeToString()


def fill(store, spans):
    cpu = wall = stored = 0
    count = max(spans // 512, 1)
    for number, body in enumerate(requests(count), 1):
        write_request(store.inbox, body)
        if number % REQUESTS_PER_DRAIN == 0 or number == count:
            cpu, wall = cpu - time.process_time(), wall - time.perf_counter()
            stored += store.drain().spans
            cpu, wall = cpu + time.process_time(), wall + time.perf_counter()
    report(f"drain of {stored:,} spans", stored / wall, "spans/s", at_least=15_000)
    report("CPU a span", cpu * 1e6 / stored, "us")
    report("disk a span", store.path.stat().st_size / stored, "bytes", at_most=1200)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    report("peak memory", peak / 1e6, "MB", at_most=500)


def median_ms(work, times=5):
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * 1e3


def ask(store):
    def rows(query):
        with store.read() as con:
            return con.execute(query).fetchall()

    def load(selection, expected):
        assert sum(map(len, store.cases(selection))) == expected

    ids = [trace_id for (trace_id,) in rows("SELECT trace_id FROM traces ORDER BY start_time")]
    chosen, first = random.Random(0).sample(ids, min(1000, len(ids))), min(100_000, len(ids))
    report("one trace", median_ms(lambda: store.spans(chosen.pop())), "ms", at_most=100)
    for name, query, target in [
        ("one trace, in SQL", f"FROM spans WHERE trace_id = '{chosen[0]}'", 100),
        ("latency and tokens by model", recipes()["tokens-by-model"].sql, 300),
        ("the latest 50 traces", "FROM traces ORDER BY start_time DESC LIMIT 50", 300),
        ("50 slow traces", "FROM traces WHERE duration_ms > 900 AND NOT error ORDER BY cost DESC LIMIT 50", 300),
    ]:
        report(name, median_ms(lambda query=query: rows(query)), "ms", at_most=target)
    scattered = median_ms(lambda: load(Selection(trace_ids=chosen), len(chosen)), 1)
    report(f"{len(chosen):,} scattered cases", scattered, "ms", at_most=2000)
    oldest = Selection(where=f"trace_id IN (SELECT trace_id FROM traces ORDER BY start_time LIMIT {first})")
    report(f"{first:,} cases in order", median_ms(lambda: load(oldest, first), 1), "ms", at_most=2000)
    command = [Path(sys.executable).with_name("spanscore"), "sql", "--db", store.path, "SELECT count(*) FROM spans"]
    report("a small `spanscore sql`", median_ms(lambda: subprocess.check_output(command)), "ms", at_most=500)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=2_000_000, help="how many to add; 0 only queries --db")
    parser.add_argument("--db", type=Path, help="keep the database here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = Store(options.db or Path(folder, "bench.duckdb"), create=True)
        if options.spans:
            fill(store, options.spans)
        ask(store)


if __name__ == "__main__":
    main()
