"""The application's CPU per decorated call, beside traceloop's; a burst of spans; and the cost of the import."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from peers import peer_python, report, run_harness
from spanscore_collector.store import Store

HARNESS_WARM_UP_SPANS = 500
STOCK_IMPORT = "import opentelemetry.sdk.trace.export, opentelemetry.exporter.otlp.proto.http.trace_exporter"


def measure(peer: str, mode: str, database: Path) -> dict[str, float]:
    os.environ["SPANSCORE_DB"] = str(database)
    return run_harness(sys.executable if "spanscore" in peer else peer_python(peer), "instrument.py", peer, mode)


def stored_spans(database: Path) -> int:
    return int(Store(database).query("SELECT count(*) FROM spans")[0][0].as_py()) - HARNESS_WARM_UP_SPANS


def cost_per_call(folder: Path, repeats: int) -> None:
    runs = [
        ("traceloop", "on", "traceloop", None),
        ("spanscore.embedded", "on", "embedded", 0.5),
        ("spanscore", "on", "OTLP exporter", 0.7),
        ("traceloop", "off", "traceloop, sampled out", None),
        ("spanscore", "off", "sampled out", 0.2),
    ]
    # In turns, so that a change in the machine's load falls on all alike.
    rounds = [[measure(peer, mode, folder / f"{n}.duckdb") for peer, mode, _, _ in runs] for n in range(repeats)]
    baseline = 0.0
    for (_, _, label, target), results in zip(runs, zip(*rounds, strict=True), strict=True):
        cost = statistics.median(result["total_cpu_us"] for result in results)
        report(f"CPU per call: {label}", cost, "us")
        if target is None:
            baseline = cost
        else:
            report("  of traceloop's", cost / baseline, "x", at_most=target)


def burst(folder: Path) -> None:
    database = folder / "burst.duckdb"
    embedded = measure("spanscore.embedded", "flood", database)
    before = os.times()
    subprocess.run([sys.executable, "-m", "spanscore_collector.store", database], check=True)
    drain_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    report("CPU per span in the drain, a process of its own", drain_seconds * 1e6 / embedded["calls"], "us")
    report("burst of 20,000, lost: embedded", embedded["calls"] - stored_spans(database), "spans", at_most=0)
    for peer, label, target in [("spanscore", "OTLP exporter", 0), ("traceloop", "traceloop", None)]:
        figures = measure(peer, "flood", database)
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
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        cost_per_call(Path(scratch), repeats)
        burst(Path(scratch))
        # Compiled once, as an installed package is.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = scratch
        imports(repeats + 2)
