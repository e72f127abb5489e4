"""Stored five-span traces, scored for tools and loops, beside ragas on ready-made cases.

Cases are rebuilt when spans are stored, so that step is timed too, and shown both apart and added in.
Scoring is also timed on one core. `--traces 400000` makes 2 million spans, and `--faithfulness` times the local model.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from peers import add_peers_option, peer_python, report, run_harness
from spanscore.inbox import write_request
from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.records import Resource, Scope, Span
from spanscore_collector.store import Store
from stand_ins import text
from written_cases import written_cases

SPANSCORE = Path(sys.executable).with_name("spanscore")
TOOLS = ["search", "get_order", "get_weather", "calculator", "send_email", "read_file"]
QUESTIONS = 1000
TRACES_A_REQUEST = 1000
RESOURCE, SCOPE = Resource({"service.name": "bench"}), Scope("bench")


def messages(role: str, content: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": content}]}])


def trace(rng: random.Random, start_ns: int, golden: dict, texts: list[str]) -> Iterator[Span]:
    """An agent, a retrieval, two tool calls and a model call. One trace in five calls a wrong tool."""
    called = golden["expected_tools"] if rng.random() < 0.8 else rng.choices(TOOLS, k=2)
    said = {
        "gen_ai.input.messages": messages("user", golden["input"]),
        "gen_ai.output.messages": messages("assistant", rng.choice(texts)),
    }
    documents = [{"id": f"doc-{rank}", "content": rng.choice(texts)} for rank in range(3)]
    usage = {"gen_ai.usage.input_tokens": rng.randint(100, 2000), "gen_ai.usage.output_tokens": rng.randint(20, 400)}
    steps = [
        ("invoke_agent", said),
        ("retrieval", {"gen_ai.retrieval.documents": json.dumps(documents)}),
        *(
            (
                "execute_tool",
                {
                    "gen_ai.tool.name": name,
                    "gen_ai.tool.call.arguments": json.dumps({"id": rng.randint(1, 99_999)}),
                    "gen_ai.tool.call.result": json.dumps({"status": "shipped", "total": rng.randint(1, 500)}),
                },
            )
            for name in called
        ),
        ("chat", {**said, **usage, "gen_ai.request.model": "gpt-4o-mini"}),
    ]
    trace_id, root = rng.randbytes(16).hex(), rng.randbytes(8).hex()
    for index, (operation, attributes) in enumerate(steps):
        start, length = start_ns + index * 10**8, 9 * 10**7 if index else 10**9
        ids = (rng.randbytes(8).hex(), root) if index else (root, None)
        attributes = {"gen_ai.operation.name": operation, **attributes}
        yield Span(trace_id, *ids, operation, start, start + length, attributes, RESOURCE, SCOPE)


def prepare(folder: Path, traces: int) -> None:
    rng = random.Random(5)
    texts = [text(rng, 300) for _ in range(2000)]
    goldens = [{"input": text(rng, 60), "expected_tools": rng.sample(TOOLS, 2)} for _ in range(QUESTIONS)]
    (folder / "goldens.jsonl").write_text("\n".join(map(json.dumps, goldens)))
    inbox, first_ns = Store(folder / "spanscore.duckdb", create=True).inbox, time.time_ns() - traces * 10**8
    for start in range(0, traces, TRACES_A_REQUEST):
        numbers = range(start, min(start + TRACES_A_REQUEST, traces))
        spans = [span for n in numbers for span in trace(rng, first_ns + n * 10**8, rng.choice(goldens), texts)]
        write_request(inbox, encode_spans(spans))


def timed(folder: Path, *args: object, cores: int = 2) -> tuple[float, float]:
    """Seconds of one command, and the peak megabytes of its processes together."""
    pinned = partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:cores])
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([SPANSCORE, *map(str, args)], cwd=folder, preexec_fn=pinned, **quiet)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"spanscore {' '.join(map(str, args))} failed")
    return time.perf_counter() - started, peak / 2**20


def time_faithfulness(answers: int = 300) -> None:
    """No answer comes twice, since the checker remembers its verdicts."""
    cases = [case for case in written_cases() if case.retrieval_context and not case.turns][:answers]
    rows = [json.dumps({"input": c.input, "output": c.output, "retrieval_context": c.retrieval_context}) for c in cases]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "cases.jsonl").write_text("\n".join(rows))
        timed(folder, "download")
        alone, _ = timed(folder, "score", "--cases", "cases.jsonl", cores=1)
        seconds, megabytes = timed(folder, "score", "--cases", "cases.jsonl")
    report(f"the default metrics on {len(rows)} model-written answers, two cores", seconds, "s")
    report("  speed over that on one core", alone / seconds, "x", at_least=1.7)
    report("  peak memory", megabytes, "MB", at_most=1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the database")
    add_peers_option(parser)
    parser.add_argument("--faithfulness", action="store_true", help="time the local model instead")
    options = parser.parse_args()
    if options.faithfulness:
        time_faithfulness()
        return
    metrics = ["--metric", "tool_correctness", "--metric", "loop_detection"]
    score = ["score", *metrics, "--goldens", "goldens.jsonl"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        prepare(folder, options.traces)
        storing, _ = timed(folder, "sql", "select count(*) from traces")
        with tempfile.TemporaryDirectory() as other:
            shutil.copytree(folder, other, dirs_exist_ok=True)
            alone, _ = timed(Path(other), *score, "--format", "jsonl", cores=1)
        scoring, megabytes = timed(folder, *score, "--format", "jsonl")
        again, _ = timed(folder, *score)
        listing, _ = timed(folder, *score, "--format", "jsonl")
        [saved] = Store(folder / "spanscore.duckdb").query("select count(score) as n from scores").to_pylist()
    if saved["n"] != 2 * options.traces:
        sys.exit(f"only {saved['n']} scores were saved")
    report(f"storing and rebuilding {options.traces:,} traces", storing, "s")
    report("spanscore score: two metrics, saved and printed", scoring, "s")
    report("  speed over that on one core", alone / scoring, "x", at_least=1.7)
    report("  peak memory", megabytes, "MB", at_most=1000)
    report("  again, with every score fresh", again, "s", at_most=3)
    report("  the same, with every row printed", listing, "s")
    if options.peers:
        ragas = run_harness(peer_python("ragas"), "score_tools.py", "ragas")["cases_per_s"]
        report("ragas evaluate, one metric on ready-made cases", ragas, "cases/s")
        report("  our rate over ragas's", options.traces / scoring / ragas, "x", at_least=3)
        report("  the same with storing added in", options.traces / (storing + scoring) / ragas, "x", at_least=2)


if __name__ == "__main__":
    main()
