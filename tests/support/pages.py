"""A shop's traffic and runs to look at, and the pages served over them."""

import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from html.parser import HTMLParser
from urllib.parse import unquote

import httpx
from click.testing import CliRunner

import spanscore
from spanscore_collector.receivers.access import Access
from spanscore_collector.records import Resource
from spanscore_collector.store import Store
from spanscore_console import web
from spanscore_console.cli import main
from spanscore_console.server.app import create_app
from spanscore_console.server.listening import WebServer, listen
from spanscore_scorer import Golden, LocalMetric, ToolCorrectness, evaluate, not_applicable
from spanscore_scorer.grounding.verdicts import ClaimVerdict, summarise
from support.otlp import chat_span, span
from support.stores import send

HOUR_NS = 3600 * 10**9
POLICY = "Unworn items can be returned within 30 days of delivery."
HONEST = "Unworn items can be returned within 30 days."
INVENTED = "Worn items can be returned within 90 days."


def exchange(number, *, fault=None, start_ns, session=None, version="1.0", service="shop", pace_ms=100, notes=()):
    """One trace. The fault is None, "claim", "loop", "loop and claim" or "crash". `notes` are metadata and feedback."""
    order = 48000 + number
    question = f"Can I still return order {order}?"
    common = {"trace": number, "resource": Resource({"service.name": service, "service.version": version})}
    status = {"status_code": 2, "status_message": "timed out"} if fault == "crash" else {}
    owner = {"gen_ai.conversation.id": session, "user.id": f"user-{session}"} if session else {}
    documents = json.dumps([{"id": "returns", "content": POLICY, "score": 0.83}])
    retrieval = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": question}
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "lookup_order",
        "gen_ai.tool.call.arguments": json.dumps({"order": order}),
        "gen_ai.tool.call.result": json.dumps({"order": order, "status": "delivered"}),
    }

    def child(place, paces=1):
        start = start_ns + (place - 2) * pace_ms * 10**6
        return {"id": place, "parent": 1, "start_ns": start, "ms": pace_ms * paces - 1, **common}

    lookups = 5 if "loop" in str(fault) else 1
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", **owner}
    root |= {f"spanscore.{key}": value for key, value in dict(notes).items()}
    answer = f"Of course! {INVENTED if 'claim' in str(fault) else HONEST}"
    return [
        span("invoke_agent support", root, start_ns=start_ns, ms=(lookups + 5) * pace_ms, **common, **status),
        span("retrieval policies", retrieval | {"gen_ai.retrieval.documents": documents}, **child(2)),
        *(span("execute_tool lookup_order", tool, **child(3 + again)) for again in range(lookups)),
        chat_span(question, answer, **child(3 + lookups, 4)),
    ]


class KnownClaims(LocalMetric):
    """Ready-made verdicts under the name of faithfulness, whose checker these tests need not wait for."""

    name: str = "faithfulness"

    def measure(self, case):
        if case.output is None:
            return not_applicable("The answer was not recorded.", evidence_missing=True)
        claims = []
        for number, turn in enumerate(case.turns or [case], 1):
            source = turn.retrievals[0].span_id if turn.retrievals else None
            about = {"evidence": turn.chunks[0].text if turn.chunks else None, "span_id": source}
            about["turn"] = number if case.turns else None
            for found in re.finditer(r"(?:Unworn|Worn|It costs)[^.]*\.?", turn.output or ""):
                verdict = "unsupported" if re.search("90|99", found[0]) else "supported"
                claims.append(
                    ClaimVerdict(text=found[0], start=found.start(), end=found.end(), verdict=verdict, **about)
                )
        return summarise(claims, case, threshold=self.threshold)


def elsewhere(function, *args, **kwargs):
    """Playwright keeps an event loop running on this thread."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *args, **kwargs).result()


def score(store, *options, metrics=(f"{__name__}:KnownClaims", "loop_detection")):
    arguments = ["score", "--db", str(store.path), *(f"--metric={metric}" for metric in metrics), *options]
    result = elsewhere(CliRunner().invoke, main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


def shop(db, faults, *, hours=48, others=()):
    """A scored trace for each of `faults`, numbered from 1 and spread over the last hours. Three make a session."""
    store, rng = Store(db, create=True), random.Random(1)
    first_ns, step_ns = time.time_ns() - hours * HOUR_NS, hours * HOUR_NS // len(faults)
    spans = [*others]
    for index, fault in enumerate(faults):
        version = "1.0" if index < len(faults) * 2 / 3 else "1.1"
        about = {"start_ns": first_ns + index * step_ns, "session": f"chat/{index // 3 + 1}", "version": version}
        spans += exchange(index + 1, fault=fault, pace_ms=rng.randint(60, 400), **about)
    send(store, spans)
    score(store)
    return store


def add_run(store, name, *, wrong=(), flaky=(), crashing=(), goldens=8, repeats=3, metrics=None):
    """The application invents a rule for the orders in `wrong`, and once for each of those in `flaky`."""
    once = set(flaky)

    @spanscore.retriever
    def policies(question):
        return [POLICY]

    @spanscore.agent
    def support(question):
        policies(question)
        order = int(question.split()[-1].rstrip("?"))
        if order in crashing:
            raise RuntimeError("out of memory")
        invents = order in wrong or order in once
        once.discard(order)
        return INVENTED if invents else HONEST

    asked = [Golden(input=f"Can I return order {order}?", expected_tools=[]) for order in range(1, goldens + 1)]
    metrics = metrics or [KnownClaims(), ToolCorrectness()]
    return evaluate(support, asked, metrics=metrics, repeats=repeats, concurrency=1, name=name, db=store)


@contextmanager
def pages_of(store, *, read_token=None, port=0, tls=None):
    """The address of the pages, behind the access checks, on a thread of this process."""
    app = create_app(Access(read_token=read_token), health=dict, reader_routes=web.routes(store))
    server = WebServer(app, listen("127.0.0.1", port, option="--port"), tls=tls)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


@contextmanager
def reader_of(store, **options):
    with pages_of(store, **options) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client


class Html(HTMLParser):
    """A page's words, and its elements as (tag, attributes)."""

    def __init__(self, source):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(source)
        self.text = " ".join(" ".join(self._pieces).split())
        self.links = [found["href"] for tag, found in self.elements if tag == "a"]
        self.rows = [
            found["href"] for tag, found in self.elements if tag == "a" and "whole-row" in found.get("class", "")
        ]

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self._pieces.append(data)


def read(client, path, status=200, /, **query):
    reply = client.get(path, params=query or None, follow_redirects=True)
    assert reply.status_code == status, Html(reply.text).text
    return Html(reply.text)


def name_in(page):
    """The one under which a browser's labels are saved."""
    return next(unquote(one["value"]) for one in page.context.cookies() if one["name"] == "spanscore_labeller")
