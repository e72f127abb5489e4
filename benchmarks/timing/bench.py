"""What the jobs of one size work on: a copy of the store, input files, a scripted model and servers."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from spanscore_collector.otlp.encode import encode_spans
from spanscore_collector.store import Store
from spanscore_scorer.judging.scripted import agreeable
from spanscore_scorer.scripted import ScriptedModel
from timing.stores import LONG_PROMPT, SPANSCORE, pass_for_checked
from timing.traffic import SPANS_A_REQUEST, TOOLS, Traffic

GOLDENS, SPANS = 100, 1000
CONFIG = "[collections.parcels.faithfulness]\n[collections.parcels.tool_correctness]\n"
APPLICATION = f"""
import spanscore

@spanscore.tool
def {TOOLS[0]}(question):
    return question

def answer(question):
    return {TOOLS[0]}(question)
"""


class Addresses(NamedTuple):
    url: str
    grpc: str | None


@dataclass
class Bench:
    store: Store
    scale: int
    """Every input is this many times its smallest size."""
    model_url: str
    stack: ExitStack
    """Closed when the jobs are done."""

    def __post_init__(self) -> None:
        self.traffic = Traffic(seed=3)
        self.goldens = [
            {"input": f"{number} {self.traffic.prose(200)}", "expected_tools": TOOLS[:1]}
            for number in range(GOLDENS * self.scale)
        ]
        self.cases = [
            {**golden, "id": str(number), "output": (said := self.traffic.prose(300)), "retrieval_context": [said]}
            | {"tools_called": TOOLS[:1], "label": number % 5 > 0}
            for number, golden in enumerate(self.goldens)
        ]
        [found] = self.store.query(
            "SELECT trace_id, epoch_ms(start_time) - 600000 AS ms FROM traces WHERE session_id = ?", [LONG_PROMPT]
        ).to_pylist()
        self.long_prompt_trace = found["trace_id"]
        self.lately = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(found["ms"] / 1000))
        """Ten minutes before the end of the traffic."""

    def new_request(self, spans: int = SPANS_A_REQUEST) -> bytes:
        return b"".join(map(encode_spans, self.traffic.requests(spans, time.time_ns())))

    def write_files(self) -> None:
        for name, rows in ("goldens.jsonl", self.goldens), ("cases.jsonl", self.cases):
            Path(name).write_text("\n".join(map(json.dumps, rows)))
        Path("spans.pb").write_bytes(self.new_request(SPANS * self.scale))
        Path("spanscore.toml").write_text(CONFIG)
        Path("parcels.py").write_text(APPLICATION)

    @cached_property
    def server(self) -> Addresses:
        judge = ["--judge", "scripted", "--judge-url", self.model_url]
        return self.stack.enter_context(serving("serve", "--grpc-port", "0", *judge))


@contextmanager
def bench_for(database: Path, scale: int) -> Iterator[Bench]:
    with ExitStack() as stack:
        stack.enter_context(chdir(stack.enter_context(tempfile.TemporaryDirectory(dir=database.parent))))
        model = stack.enter_context(ScriptedModel(agreeable))
        bench = Bench(Store(shutil.copy(database, Path.cwd()), create=True), scale, model.base_url, stack)
        bench.write_files()
        pass_for_checked(bench.store)
        yield bench


@contextmanager
def serving(*args: str) -> Iterator[Addresses]:
    """Runs `spanscore ARGS` until the block ends."""

    def announced(pattern: str) -> str:
        return next(found[1] for line in server.stderr if (found := re.search(pattern, line)))

    with subprocess.Popen([SPANSCORE, *args, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = announced(r"(http://[\d.:]+)")
            yield Addresses(url, announced(r"gRPC on ([\d.:]+)") if "--grpc-port" in args else None)
        finally:
            server.terminate()
