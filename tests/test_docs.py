"""Every example in the manual runs, in order, in a folder that holds what the pages assume."""

import gzip
import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, chdir
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import click
import pytest
import yaml
from click.testing import CliRunner

import spanscore
from spanscore.redaction.config import read_redactor
from spanscore_collector.rebuild import Rebuilder
from spanscore_collector.store import Store
from spanscore_console.cli import main
from spanscore_scorer import evaluate
from spanscore_scorer.judging.scripted import agreeable
from spanscore_scorer.registry import choose_metrics, read_collections
from spanscore_scorer.scripted import ScriptedModel
from support import manual
from support.otlp import as_json, as_protobuf
from support.serving import serve
from support.stores import agent_trace, send

EXAMPLE_SERVER = "https://traces.example.com:4318"
APPLICATION = """
import spanscore

@spanscore.retriever
def search(question):
    return ["Refunds take five days."]

@spanscore.tool
def lookup_order():
    return "paid"

def answer(question):
    lookup_order()
    return search(question)[0]
"""
GOLDEN = {"input": "How long do refunds take?", "expected_tools": ["lookup_order"]}
CASE = {"id": "1", "output": "Five days.", "retrieval_context": ["Refunds take five days."], "faithful": True}
FILES = {
    "app.py": APPLICATION,
    "shop/agent.py": APPLICATION,
    "goldens.csv": f"input,expected_tools\n{GOLDEN['input']},lookup_order\n",
    "goldens.jsonl": json.dumps(GOLDEN),
    "cases.jsonl": json.dumps(CASE),
    "spanscore.toml": "[collections.support.faithfulness]\n[collections.support.tool_correctness]\n",
    "traces/first.pb": as_protobuf(agent_trace(2)),
    "more.jsonl.gz": gzip.compress(json.dumps(as_json(agent_trace(3))).encode()),
    "handbook/refunds.md": "Refunds take five days from the day that the parcel arrives.",
    "cert.pem": "",
    "key.pem": "",
}
# Lines with these are only parsed. They keep running, open a browser, or need another machine or the shell's variables.
NOT_RUN = re.compile(r"^(serve|ui|trace)\b|--open|--engine ray|://|\$")
TYPED = {"label": "p\n" * 100, "sql": "select 1"}
NOT_CODE = ("", "text", "csv")
RUN_HERE = [page for page in manual.PAGES if manual.examples(page) and page.stem != "tutorial"]  # see test_tutorial.py


def name_of(page):
    return str(page.relative_to(manual.ROOT))


each_page = pytest.mark.parametrize("page", manual.PAGES, ids=name_of)


def reply(request):
    return agreeable(request) if "response_format" in request else "Hello"


def run_command(*args):
    result = CliRunner().invoke(main, args, input=TYPED.get(args[0]), catch_exceptions=False)
    assert result.exit_code in ((0, 1, 3) if args[0] in ("gate", "trends") else (0,)), result.output


def parse_command(args):
    command, context = main, None
    while isinstance(command, click.Group):
        context = click.Context(command, context)
        _, command, args = command.resolve_command(context, args)
    command.make_context(command.name, args, context)


class Reader:
    """Follows one page from top to bottom."""

    def __init__(self, stack, capsys):
        self.stack, self.capsys = stack, capsys
        self.names = {"__name__": "manual"}

    @cached_property
    def server(self):
        return self.stack.enter_context(serve(Path("server.duckdb").resolve(), "--no-grpc")).url

    def python(self, text):
        if re.search("^def test_", text, re.MULTILINE):
            Path("test_manual.py").write_text(text)
            command = ["pytest", "--disable-plugin-autoload", "-p", "spanscore", "test_manual.py"]
            subprocess.run([sys.executable, "-m", *command], check=True)
            return
        if EXAMPLE_SERVER in text:  # it continues the example in goldens.md
            self.python(manual.examples(manual.ROOT / "docs/goldens.md")[0].text)
            text = text.replace(EXAMPLE_SERVER, self.server)
        exec(text, self.names)
        if shown := re.search(r"^print\(.*\)\s+# (.*)\n\Z", text, re.MULTILINE):
            assert self.capsys.readouterr().out.splitlines()[-1] == shown[1]

    def py(self, text):
        """Another library's code, shown for comparison."""
        compile(text, "example", "exec")

    def sh(self, text):
        with chdir(Path.cwd()):
            for program, *args in manual.shell_commands(text):
                if program == "cd":
                    os.chdir(*args)
                elif Path(program).name == "spanscore":
                    parse_command(list(args))
                    if not NOT_RUN.search(" ".join(args)):
                        run_command(*args)

    def toml(self, text):
        (config := Path("example.toml")).write_text(text)
        Rebuilder(config)
        read_redactor(config)
        for collection in read_collections(config):
            choose_metrics(collection=collection, config=config)

    def sql(self, text):
        Store().query(text)

    def json(self, text):
        json.loads(text)

    def yaml(self, text):
        yaml.safe_load(text)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(manual.ROOT / "examples", folder, dirs_exist_ok=True)
    for name, content in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    db = folder / "spanscore.duckdb"
    send(Store(db, create=True), agent_trace(1, session="s", user="ann", start_ns=time.time_ns() - 10**9))
    with chdir(folder):
        run_command("score", "--db", str(db), "--goldens", "goldens.jsonl")
    answer = runpy.run_path(folder / "app.py")["answer"]
    evaluate(answer, [GOLDEN], repeats=3, db=db).save_baseline(folder / "baseline.json")
    evaluate(answer, [GOLDEN], repeats=3, name="main", db=db)
    return folder


@pytest.fixture
def reader(template, tmp_path, monkeypatch, capsys):
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *args, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"an example reaches for {host}"
        return resolve(host, *args, **options)

    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("spanscore_scorer.testing.assertion.gatherers", [])  # no part of this session's run
    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    with ScriptedModel(reply) as model, ExitStack() as stack:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        yield Reader(stack, capsys)
    spanscore.shutdown()
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in repr(getattr(module, "__spec__", None)):
            del sys.modules[name]


@pytest.mark.parametrize("page", RUN_HERE, ids=name_of)
def test_the_examples_run(page, reader):
    if page.name == "scaling.md":
        run_command("export", "lake/collector-2")  # what another collector has written
    for language, text, line in manual.examples(page):
        try:
            if text.startswith("spanscore "):
                reader.sh(text)
            elif language not in NOT_CODE:
                getattr(reader, language)(text)
        except Exception as error:
            error.add_note(f"in the example at {page}:{line}")
            raise


@each_page
def test_the_commands_and_options_in_the_prose_exist(page):
    for code in manual.quoted_code(page):
        if mention := re.match(r"spanscore ([a-z]+)\b ?([a-z]*)", code):
            context = click.Context(main)
            command = main.get_command(context, mention[1])
            if isinstance(command, click.Group) and mention[2]:
                command = command.get_command(context, mention[2])
            assert command, code
            options = {name for param in command.get_params(context) for name in (*param.opts, *param.secondary_opts)}
            assert set(re.findall(r"--[a-z-]+", code)) <= options, code


@each_page
def test_the_links_lead_somewhere(page):
    def is_broken(link):
        target = page.parent / link.path if link.path else page
        return not target.exists() or (link.fragment and link.fragment not in manual.anchors(target))

    assert [link.geturl() for link in map(urlsplit, manual.links(page)) if not link.scheme and is_broken(link)] == []


def test_the_readme_lists_every_page():
    listed = {manual.ROOT / urlsplit(link).path for link in manual.links(manual.ROOT / "README.md")}
    assert set(manual.ROOT.glob("docs/*.md")) <= listed


def test_the_python_reference_is_current():
    script = runpy.run_path(manual.ROOT / "scripts/python_reference.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run `python scripts/python_reference.py`"


def test_commands_are_found_in_pipes_and_behind_variables():
    script = "A=1 spanscore sql 'from t; --' \\\n --db x > out | less  # it's a note\nspanscore ui &\n"
    found = [["spanscore", "sql", "from t; --", "--db", "x"], ["less"], ["spanscore", "ui"]]
    assert list(manual.shell_commands(script)) == found
