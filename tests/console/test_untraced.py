"""A program that leaves no span, or that uses a library which is not traced, is told so."""

import subprocess
import sys
from pathlib import Path

import pytest

from spanscore_collector.records import Resource, Scope
from spanscore_collector.store import Store
from support.otlp import span
from support.stores import send

NO_SPAN = "the program ended with no span"
WORK = "import spanscore; spanscore.agent(lambda question: 'Yes.')('Open today?')"


def trace(script, monkeypatch):
    (temporary := Path("tmp").resolve()).mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    Path("cohere.py").touch()
    spanscore = Path(sys.executable).with_name("spanscore")
    command = [spanscore, "trace", "--service-name", "shop", "--", sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert not list(temporary.iterdir())
    return done.stderr


def in_child(script):
    return f"import subprocess, sys; subprocess.run([sys.executable, '-c', {script!r}], check=True)"


def test_no_span_is_said_once(monkeypatch):
    assert trace(in_child("pass"), monkeypatch).count(NO_SPAN) == 1


@pytest.mark.parametrize("script", [in_child(WORK), f"{WORK}; {in_child('pass')}; spanscore.init()"])
def test_a_span_from_any_process_is_enough(script, monkeypatch):
    assert trace(script, monkeypatch) == ""


def test_the_library_is_named_although_there_is_no_span(cli, monkeypatch):
    assert f"{NO_SPAN}. It loaded cohere," in trace("import cohere", monkeypatch)
    assert "shop loads cohere, which is not traced" in cli("doctor").output


def test_doctor_names_a_library_that_was_loaded_after_the_first_span(cli, monkeypatch):
    assert trace(f"{WORK}; import cohere; {WORK}", monkeypatch) == ""
    assert "shop loads cohere" in cli("doctor").output


def test_a_library_that_another_instrumentor_records_is_not_named(cli):
    resource = Resource({"service.name": "shop", "spanscore.untraced": ["cohere", "vllm"]})
    send(Store(create=True), [span("chat", resource=resource, scope=Scope("openinference.instrumentation.cohere"))])
    said = cli("doctor").output
    assert "loads vllm" in said
    assert "loads cohere" not in said
