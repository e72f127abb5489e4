"""The CPU that tracing adds to one request of each framework, beside OpenInference's instrumentor for it.

Run `scripts/frameworks` first. The requests are those of tests/frameworks/apps, to a loopback model in another process.
Rounds with no tracer, with ours and with theirs alternate in one process. A round costs its median request's CPU time,
with its share of the export over OTLP, and a figure is the median of the rounds' differences.
"""

import argparse
import gc
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from peers import report

ROOT = Path(__file__).resolve().parents[1]
# The application, its scenario, and the instrumentors that together give a whole trace of it.
FRAMEWORKS = {
    "OpenAI Agents": ("openai_agents_app", "streamed", ["openai_agents"]),
    "Pydantic AI": ("pydantic_ai_app", "plain", ["pydantic_ai"]),
    "LiteLLM": ("litellm_app", "claude_sync", ["litellm"]),
    "LlamaIndex": ("llama_index_app", "agent", ["llama_index"]),
    "google-genai": ("google_genai_app", "sync", ["google_genai"]),
    "Bedrock": ("bedrock_app", "sync", ["bedrock"]),
    "Ollama": ("ollama_app", "sync", ["ollama"]),
    "CrewAI": ("crewai_app", "sync", ["crewai", "openai"]),
    "DSPy": ("dspy_app", "sync", ["dspy"]),
    "Google ADK": ("google_adk_app", "plain", ["google_adk"]),
    "Strands": ("strands_app", "streamed", ["strands_agents"]),
}


class Sink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.received[self.path] += len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@contextmanager
def untraced(*_):
    yield lambda: None


@contextmanager
def ours(sink, *_):
    import spanscore

    spanscore.init(endpoint=f"{sink}/ours/v1/traces")
    yield spanscore.flush
    spanscore.shutdown()


@contextmanager
def theirs(sink, names, app):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = trace._TRACER_PROVIDER = TracerProvider()  # the public way works once in a process
    with ExitStack() as undo:
        for name in names:
            switch_on(importlib.import_module(f"openinference.instrumentation.{name}"), provider, app, undo)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink}/theirs/v1/traces")))
        yield provider.force_flush
    provider.shutdown()
    trace._TRACER_PROVIDER = None


def switch_on(module, provider, app, undo):
    """As its README says. For Pydantic AI and Strands it is a processor of the framework's own spans."""
    name = module.__name__.rpartition(".")[2]
    offered = {key: value for key, value in vars(module).items() if key.endswith(("Instrumentor", "Processor"))}
    if name in ("pydantic_ai", "strands_agents"):
        provider.add_span_processor(next(kind for key, kind in offered.items() if "OpenInference" in key)())
    else:
        instrumentor = next(kind for key, kind in offered.items() if key.lower().startswith(name.replace("_", "")))()
        instrumentor.instrument(tracer_provider=provider)
        undo.callback(instrumentor.uninstrument)
    if name == "pydantic_ai":
        app.Agent.instrument_all()
        undo.callback(app.Agent.instrument_all, False)
    elif name == "openai_agents":  # its processor has taken the place of the export to OpenAI
        app.set_tracing_disabled(False)
        undo.callback(app.set_tracing_disabled, True)
    elif name in ("litellm", "bedrock"):  # the application has to take up what was patched
        attribute = "completion" if name == "litellm" else "client"
        undo.callback(setattr, app, attribute, getattr(app, attribute))
        setattr(app, attribute, app.litellm.completion if name == "litellm" else app.new_client())


def measure(framework, sink, options):
    import run
    import shop

    module, scenario, instrumentors = FRAMEWORKS[framework]
    with ours(sink):  # a tracer that a library takes now follows each change of provider
        app = importlib.import_module(module)
        function = shop.SCENARIOS[scenario][0]
        [asked] = run.ask(function, ["R-1"])
    if "raised" in asked:
        sys.exit(asked["raised"])
    gc.freeze()

    def microseconds(tracer):
        with tracer(sink, instrumentors, app) as flush:
            run.ask(function, ["R-1"])
            flush()
            times = []
            for _ in range(options.requests):
                started = time.process_time()
                run.ask(function, ["R-1"])
                times.append(time.process_time() - started)
            started = time.process_time()
            flush()
            return (statistics.median(times) + (time.process_time() - started) / options.requests) * 1e6

    rounds = [[microseconds(tracer) for tracer in (ours, untraced, theirs)] for _ in range(options.rounds)]
    return {
        "untraced": statistics.median(plain for _, plain, _ in rounds),
        "ours": statistics.median(traced - plain for traced, plain, _ in rounds),
        "theirs": statistics.median(traced - plain for _, plain, traced in rounds),
    }


def compare(framework, model, sink):
    environment = "crewai" if framework == "CrewAI" else "agents"
    path = os.pathsep.join(str(ROOT / folder) for folder in ("instrument", "tests/frameworks/apps"))
    sink.received = {"/ours/v1/traces": 0, "/theirs/v1/traces": 0}
    command = [ROOT / ".venv/frameworks" / environment / "bin/python", Path(__file__).resolve(), *sys.argv[1:]]
    command += ["--measure", framework, f"http://127.0.0.1:{sink.server_port}"]
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"PYTHONPATH": path, "SHOP_MODEL": model.url}
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode or not all(sink.received.values()):
        sys.exit(f"{framework} failed, or a tracer sent nothing: {sink.received}\n{done.stderr[-4000:]}")
    figures = json.loads(done.stdout.splitlines()[-1])
    report(f"{framework}: an untraced request", figures["untraced"], "us")
    report(f"{framework}: OpenInference adds", figures["theirs"], "us")
    report(f"{framework}: spanscore adds", figures["ours"], "us")
    report(f"{framework}: ratio", figures["ours"] / figures["theirs"], "x", at_most=0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--requests", type=int, default=25, help="requests a round")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure, options)))
        return

    sys.path.insert(0, str(ROOT / "tests"))
    from support.shop_model import ShopModel

    with ShopModel() as model, ThreadingHTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        for framework in options.only:
            compare(framework, model, sink)
        sink.shutdown()


if __name__ == "__main__":
    main()
