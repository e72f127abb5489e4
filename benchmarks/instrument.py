"""The application's CPU per decorated call, beside traceloop's; a burst of spans; and the cost of the import.

With --no-peers the application is decorated_calls.py, and the comparison is with spans written by hand on the SDK.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import add_peers_option, peer_python, report, run_harness
from spanscore_collector.store import Store

WARM_UP_SPANS = 500
OWN_APPLICATION = Path(__file__).resolve().with_name("decorated_calls.py")
STOCK_IMPORT = "import opentelemetry.sdk.trace.export, opentelemetry.exporter.otlp.proto.http.trace_exporter"


def measure(tracer: str, mode: str, database: Path, rival: str) -> dict[str, float]:
    os.environ["SPANSCORE_DB"] = str(database)
    python = peer_python(tracer) if tracer == "traceloop" else sys.executable
    return run_harness(python, "instrument.py" if rival == "traceloop" else OWN_APPLICATION, tracer, mode)


def stored_spans(database: Path) -> int:
    return int(Store(database).query("SELECT count(*) FROM spans")[0][0].as_py()) - WARM_UP_SPANS


def cost_per_call(folder: Path, repeats: int, rival: str) -> None:
    runs = [
        (rival, "on", rival, None),
        ("spanscore.embedded", "on", "embedded", 0.35),
        ("spanscore", "on", "OTLP exporter", 0.35),
        (rival, "off", f"{rival}, sampled out", None),
        ("spanscore", "off", "sampled out", 0.2),
    ]
    # In turns, so that a change in the machine's load falls on all alike.
    rounds = [[measure(*run[:2], folder / f"{n}.duckdb", rival) for run in runs] for n in range(repeats)]
    baseline = 0.0
    for (_, _, label, target), results in zip(runs, zip(*rounds, strict=True), strict=True):
        cost = statistics.median(result["total_cpu_us"] for result in results)
        report(f"CPU per call: {label}", cost, "us")
        if target is None:
            baseline = cost
        else:
            report(f"  of {rival}'s", cost / baseline, "x", at_most=target if rival == "traceloop" else None)


def burst(folder: Path, rival: str) -> None:
    database = folder / "burst.duckdb"
    embedded = measure("spanscore.embedded", "flood", database, rival)
    before = os.times()
    subprocess.run([sys.executable, "-m", "spanscore_collector.store", database], check=True)
    drain_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    report("CPU per span in the drain, a process of its own", drain_seconds * 1e6 / embedded["calls"], "us")
    report("burst of 20,000, lost: embedded", embedded["calls"] - stored_spans(database), "spans", at_most=0)
    for peer, label, target in [("spanscore", "OTLP exporter", 0), (rival, rival, None)]:
        figures = measure(peer, "flood", database, rival)
        report(f"burst of 20,000, lost: {label}", figures["calls"] - figures["received"], "spans", at_most=target)


def import_ms(statement: str, repeats: int) -> float:
    script = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    return 1000 * min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(repeats))


def imports(repeats: int) -> None:
    stock = import_ms(STOCK_IMPORT, repeats)
    report("import of the SDK and its exporter", stock, "ms")
    report("import spanscore", import_ms("import spanscore", repeats), "ms", at_most=round(stock))
    report(
        "  and all that it loads on first use",
        import_ms("from spanscore import *", repeats),
        "ms",
        at_most=round(stock),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    add_peers_option(parser)
    options = parser.parse_args()
    repeats, rival = options.repeats, "traceloop" if options.peers else "sdk"
    with tempfile.TemporaryDirectory() as scratch:
        cost_per_call(Path(scratch), repeats, rival)
        burst(Path(scratch), rival)
        # Compiled once, as an installed package is.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        imports(repeats + 2)
