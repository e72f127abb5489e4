"""A job for each command, run as a user runs it: in a process of its own."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial

import click
import httpx

from spanscore_console.cli import SUMMARIES, main
from timing.bench import Bench, serving
from timing.jobs import Grows, Job
from timing.stores import LARGE_TRACE, LONG_CONVERSATION, SPANSCORE

HELP_MS, SMALL_SQL_MS = 200, 500
OUTPUT = "output"
NOT, INPUT, STORE = Grows


def names() -> set[str]:
    found = set()
    for name in SUMMARIES:
        command = main.get_command(click.Context(main), name)
        found |= {f"{name} {own}" for own in command.commands} if isinstance(command, click.Group) else {name}
    return {f"spanscore {name}" for name in found}


def jobs(bench: Bench) -> Iterator[Job]:
    known = names()
    places = {
        "PROMPT": bench.long_prompt_trace,
        "LARGE": LARGE_TRACE,
        "LATELY": bench.lately,
        "CHAT": f"session_id = '{LONG_CONVERSATION}'",
        "MODEL": bench.model_url,
        "PYTHON": str(SPANSCORE.with_name("python")),
        "OUT": f"{OUTPUT}/result",
    }

    def job(line: str, grows: Grows = NOT, *, stdin: str = "", **options: object) -> Job:
        args = [places.get(word, word) for word in shlex.split(line)]
        covers = tuple(name for name in known if f"spanscore {line} ".startswith(f"{name} "))
        return Job(f"spanscore {line}", partial(_run, args, stdin), grows, covers=covers, **options)

    yield job("--help", target_ms=HELP_MS)
    yield job("demo --db demo.duckdb", once=True)
    yield job("trace --db traced.duckdb PYTHON parcels.py")
    for server in ("serve", "--grpc-port", "0"), ("ui", "--no-open"):
        name = f"spanscore {server[0]}"
        yield Job(f"{name}: start, answer and stop", partial(_start_and_stop, *server), covers=(name,))
    yield job("sql 'select count(*) from spans'", target_ms=SMALL_SQL_MS)
    yield job("sql 'from traces order by start_time desc limit 20'", target_ms=SMALL_SQL_MS)
    yield job("sql 'from scores limit 20'", target_ms=SMALL_SQL_MS)
    yield job("sql --recipe tokens-by-model", STORE)
    yield job("sql 'from traces' --format jsonl", STORE)
    yield job("cases --limit 20")
    yield job("cases --conversations --limit 20")
    yield job("cases --format jsonl", STORE)
    yield job("show PROMPT")
    yield job("show LARGE")
    yield job("doctor")
    yield job("download")
    yield job("score --since LATELY")
    yield job("score --since LATELY --metric step_efficiency", once=True)
    yield job("score --conversations --where CHAT", once=True)
    yield job("score --since LATELY --metric answer_relevancy --judge scripted --judge-url MODEL", once=True)
    yield job("score --metric answer_relevancy --judge scripted --judge-url MODEL --limit 100", STORE, once=True)
    yield job("score --cases cases.jsonl", INPUT)
    yield job("score", STORE)
    yield job("trends --since LATELY")
    yield job("trends", STORE)
    yield job("trends --by version", STORE)
    yield job("failures", STORE)
    yield job("failures --run after")
    yield job("feedback", STORE)
    yield job("mcp")
    yield job("label --metric faithfulness --method local --limit 3", STORE, stdin="p\n" * 3)
    yield job("calibrate", STORE)
    yield job("calibrate --cases cases.jsonl --metric faithfulness", INPUT)
    yield job("report --since LATELY --output OUT")
    yield job("report --since 999d --output OUT", STORE)
    yield job("report after --baseline before --output OUT")
    yield job("gate before --min-pass-rate 0.5 --baseline after")
    yield job("dataset save parcels goldens.jsonl", INPUT, once=True)
    yield job("dataset add recent --since LATELY --limit 20", once=True)
    yield job("dataset generate written --since LATELY --judge scripted --judge-url MODEL", once=True)
    yield job("dataset pull orders")
    yield job("dataset list")
    yield job("run parcels:answer --goldens goldens.jsonl --collection parcels", INPUT, once=True)
    yield job("import spans.pb", INPUT, once=True)
    yield job("export OUT --since LATELY")
    yield job("export OUT --since LATELY --format otlp")
    yield job("export OUT", STORE)
    yield job("backup OUT", STORE)
    yield job("rederive", once=True)
    yield job("rederive --all", STORE, once=True)
    yield job("prune --before LATELY --dry-run", STORE)
    yield job("prune --user user-7", STORE, once=True)


def _run(args: list[str], stdin: str) -> None:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    done = subprocess.run([SPANSCORE, *args], input=stdin, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        raise RuntimeError(f"exit code {done.returncode}: {done.stderr[-1000:]}")


def _start_and_stop(*args: str) -> None:
    with serving(*args) as server:
        httpx.get(f"{server.url}/healthz", trust_env=False, verify=False).raise_for_status()
