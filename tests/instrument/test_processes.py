"""What needs a process of its own: import, fork, exit and `spanscore trace`."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from opentelemetry import trace

import spanscore
from spanscore.settings import SETTINGS_VARIABLE
from spanscore_scorer.scripted import ScriptedModel
from support.tracing import Tracing

PRELUDE = """
import multiprocessing, os, sys, spanscore
from concurrent.futures import ProcessPoolExecutor

@spanscore.tool
def work(label):
    return label
"""


def run(script, *before, code=0, **environment):
    Path("app.py").write_text(script)
    # With so long a delay, only the handling of the exit can save a span.
    environment = os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "600000"} | environment
    done = subprocess.run(
        [*before, sys.executable, "app.py", "--flag"], env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == code, done.stderr
    return done, Tracing(Path("spanscore.duckdb")).spans()


def labels(spans):
    return {span.json("gen_ai.tool.call.result"): span for span in spans if span.name == "execute_tool work"}


def test_importing_and_decorating_change_nothing():
    script = """
    import sys, threading
    from opentelemetry import trace
    sockets, provider = [], trace.get_tracer_provider()
    sys.addaudithook(lambda event, args: event.startswith("socket.") and sockets.append(event))
    from spanscore import *
    tool(print)("ran")
    assert (sockets, threading.active_count(), trace.get_tracer_provider()) == ([], 1, provider)
    """
    done, spans = run(dedent(script))
    assert (done.stdout, spans) == ("ran\n", [])


def test_every_span_is_written_once_across_forks_and_exits():
    script = """
    spanscore.init()
    work("before")
    for leave in (sys.exit, os._exit):
        if (child := os.fork()) == 0:
            work(leave.__name__)
            leave(0)
        os.waitpid(child, 0)
    with spanscore.span("request"):
        worker = multiprocessing.get_context("fork").Process(target=work, args=["worker"])
        worker.start()
        worker.join()
    work("last")
    raise RuntimeError("uncaught")
    """
    done, spans = run(PRELUDE + dedent(script), code=1)
    assert list(labels(spans)) == ["before", "exit", "_exit", "worker", "last"]
    assert len(spans) == len({span.span_id for span in spans}) == 6
    assert labels(spans)["worker"].parent_id == spans[3].span_id
    assert done.stderr.endswith("RuntimeError: uncaught\n")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools_keep_spans_parents_and_sessions(method):
    script = f"""
    spanscore.init()
    if __name__ == "__main__":
        context = multiprocessing.get_context({method!r})
        for name, make in [("pool", context.Pool), ("executor", lambda n: ProcessPoolExecutor(n, context))]:
            with make(1) as pool:
                for label in (name + "1", name + "2"):
                    with spanscore.session(label), spanscore.span(label):
                        assert list(pool.map(work, [label])) == [label]
    """
    _, spans = run(PRELUDE + dedent(script))
    names = {span.span_id: span.name for span in spans}
    assert list(labels(spans)) == ["pool1", "pool2", "executor1", "executor2"]
    for label, span in labels(spans).items():
        assert names[span.parent_id] == span.attributes["gen_ai.conversation.id"] == label


def test_trace_runs_a_program_that_never_calls_init(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('their sitecustomize')")
    script = """
    import os, sys
    from opentelemetry import trace
    os.chdir("site")
    trace.get_tracer("app").start_span("mail al@shop.example").end()
    print(sys.argv[1:])
    sys.exit(7)
    """
    command = [
        sys.executable,
        "-c",
        "from spanscore_console.cli import main; main()",
        "trace",
        "--redact",
        "email",
        "--",
    ]
    done, (span,) = run(dedent(script), *command, code=7, PYTHONPATH=str(tmp_path / "site"), PYTHONUNBUFFERED="1")
    assert (done.stdout, done.stderr) == ("their sitecustomize\n" * 2 + "['--flag']\n", "")
    assert span.name.startswith("mail [email:")


def test_the_options_of_trace_hold_when_the_program_calls_init(tracing, monkeypatch):
    options = {"db": str(tracing.db), "service_name": "shop", "redact": ["email"], "capture_content": False}
    monkeypatch.setenv(SETTINGS_VARIABLE, json.dumps(options))
    spanscore.init(redact="R-7", capture_content=True)
    spanscore.tool(lambda text: text)("private")
    trace.get_tracer("app").start_span("al@shop.example R-7").end()
    ours, theirs = tracing.spans()
    assert "private" not in str(ours.attributes)
    assert re.fullmatch(r"\[email:\w+\] \[redacted:\w+\]", theirs.name)
    assert ours.resource["service.name"] == "shop"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["app.py"], "python app.py"),
        (["--sample-rate", "2", "app.py"], "0 to 1"),
        (["--redact", "(", "app.py"], "rule"),
    ],
)
def test_trace_refuses_bad_usage_before_it_runs_anything(cli, arguments, message):
    assert message in cli("trace", *arguments, code=2).output


def test_a_dead_collector_neither_fails_nor_holds_up_the_exit():
    script = """
    import socket
    from spanscore.export import backlog
    backlog.HURRY_SECONDS = 0.1
    reserved = socket.create_server(("127.0.0.1", 0))
    spanscore.init(endpoint=f"http://127.0.0.1:{reserved.getsockname()[1]}")
    reserved.close()
    print(work("answer"), spanscore.flush(), spanscore.stats().queued)
    work("unsent")
    """
    done, _ = run(PRELUDE + dedent(script), OTEL_EXPORTER_OTLP_TIMEOUT="0.2")
    assert done.stdout == "answer False 1\n"
    keeping, left = done.stderr.splitlines()
    assert "keeping spans" in keeping
    assert "left 2 unsent spans" in left


@pytest.mark.parametrize(
    "ending",
    [
        "import subprocess, time; subprocess.run(['kill', str(os.getpid())]); time.sleep(200)",
        "signal.signal(SIGTERM, signal.SIG_DFL); signal.raise_signal(SIGTERM)",  # as uvicorn ends
        "signal.signal(SIGTERM, signal.SIG_DFL); os.kill(os.getpid(), SIGTERM)",
    ],
    ids=["sent by another process", "raised again", "sent again"],
)
def test_sigterm_still_ends_the_process_but_keeps_its_spans(ending):
    script = f"import signal; from signal import SIGTERM; spanscore.init(); work('last'); {ending}"
    _, spans = run(PRELUDE + script, code=-signal.SIGTERM)
    assert list(labels(spans)) == ["last"]


@pytest.mark.parametrize(("ending", "code"), [("signal.raise_signal(15)", -signal.SIGTERM), ("os._exit(0)", 0)])
def test_a_model_stream_that_is_open_at_an_abrupt_end_keeps_its_span(ending, code):
    with ScriptedModel(lambda request: "One two three") as model:
        script = f"""
        import openai, signal
        spanscore.init()
        client = openai.OpenAI(base_url="{model.base_url}", api_key="x")
        for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
            {ending}
        """
        _, [span] = run(PRELUDE + dedent(script), code=code)
    assert span.attributes["spanscore.incomplete"] is True


def test_the_sigterm_handler_gives_way_to_the_application_and_to_workers():
    script = """
    import signal
    from signal import SIGTERM, SIG_DFL
    spanscore.init()
    assert signal.getsignal(SIGTERM) is SIG_DFL
    if os.fork() == 0:
        os._exit(signal.signal(SIGTERM, SIG_DFL) is not SIG_DFL)
    assert os.wait()[1] == 0

    def stop_gently(*args):
        print("stopping")
        if callable(replaced):
            replaced(*args)

    replaced = signal.signal(SIGTERM, stop_gently)
    signal.raise_signal(SIGTERM)
    spanscore.init()
    assert signal.getsignal(SIGTERM) is stop_gently
    """
    assert run(PRELUDE + dedent(script))[0].stdout == "stopping\n"
