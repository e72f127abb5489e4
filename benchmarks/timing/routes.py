"""A job for each route of `spanscore serve`: receivers, API and pages."""

from collections.abc import Iterator
from functools import cache, partial

import httpx
from starlette.routing import Route, compile_path

from pages import TARGET_MS, requests_for
from spanscore_collector.otlp.encode import encode_logs
from spanscore_collector.receivers.access import Access
from spanscore_collector.receivers.http_receiver import PATH_PREFIXES, HttpReceiver
from spanscore_collector.records import Log
from spanscore_collector.store import Store
from spanscore_console import web
from spanscore_console.api.gateway import PREFIX
from spanscore_console.api.operations import OPERATIONS
from spanscore_console.server.app import create_app
from timing.bench import Bench
from timing.jobs import Grows, Job
from timing.stores import LONG_CONVERSATION, LONG_PROMPT
from timing.traffic import RESOURCES, SCOPE, SPANS_A_REQUEST

PROTOBUF = {"Content-Type": "application/x-protobuf"}
# These count, rank or search all that is stored.
WHOLE_STORE = ("overview", "traces", "conversations", "the labelling queue", "a query")


def names(store: Store) -> list[str]:
    """In the order in which they are matched."""
    receivers = HttpReceiver(None, Access()).routes()
    app = create_app(Access(), health=dict, sender_routes=receivers, reader_routes=web.routes(store))
    found = [f"{operation.method} {PREFIX}{operation.path}" for operation in OPERATIONS]
    found.append(f"GET {PREFIX}/openapi.json")
    for route in app.routes:
        if isinstance(route, Route):
            found += [f"{method} {route.path.rstrip('/') or '/'}" for method in route.methods - {"HEAD"}]
        else:
            found.append(f"GET {route.path}/{{file}}")
    return found


def jobs(bench: Bench) -> Iterator[Job]:
    known = names(bench.store)
    client = bench.stack.enter_context(httpx.Client(trust_env=False, timeout=600))

    def send(method: str, path: str, **content: object) -> httpx.Response:
        reply = client.request(method, bench.server_url + path, **content)
        if reply.is_error or 'role="alert"' in reply.text:
            raise RuntimeError(f"{path} answered {reply.status_code}: {reply.text[:300]}")
        return reply

    def job(name: str, method: str, path: str, grows: Grows = Grows.NOT, **content: object) -> Job:
        asked = f"{method} {path.partition('?')[0]}"
        route = next(route for route in known if compile_path(f"/{route}")[0].match(f"/{asked}"))
        target_ms = TARGET_MS if name.startswith("page") else None
        work = partial(send, method, path, **content)
        return Job(name or route, work, grows, covers=(route,), target_ms=target_ms)

    for name, (path, form) in _pages(bench).items():
        grows = Grows.WITH_STORE if name.startswith(WHOLE_STORE) and "?since=" not in path else Grows.NOT
        yield job(f"page: {name}", "POST" if form else "GET", path, grows, data=form)

    unknown = "GET /{path:path}"
    yield Job("page: an unknown address", lambda: client.get(f"{bench.server_url}/nowhere"), covers=(unknown,))
    for path in "/healthz", "/login", f"{PREFIX}/collections", f"{PREFIX}/datasets", f"{PREFIX}/datasets/orders":
        yield job("", "GET", path)
    yield job("", "GET", f"{PREFIX}/openapi.json")
    yield job("", "POST", "/login")
    turns = [{"role": role, "content": bench.traffic.prose(200)} for role in ["user", "assistant"] * 20 * bench.scale]
    asked = {"golden": {"scenario": "Sucht ein Paket"}, "turns": turns}
    yield job("", "POST", f"{PREFIX}/user-turns", Grows.WITH_INPUT, json=asked)

    def submit() -> str:
        first, *rest = bench.cases
        run = send("POST", f"{PREFIX}/runs", json={"collection": "parcels", "planned": len(rest) + 1, "cases": [first]})
        path = f"{PREFIX}/runs/{run.json()['id']}"
        send("POST", f"{path}/attempts", json={"cases": rest})
        while (status := send("GET", f"{path}?wait=30").json()["status"]) != "done":
            if status not in ("queued", "running"):
                raise RuntimeError(f"the run is {status}")
        return path

    run = f"{PREFIX}/runs/{{run_id}}"
    covers = (f"POST {PREFIX}/runs", f"POST {run}/attempts", f"GET {run}")
    yield Job("API: submit a run and wait for its scores", submit, Grows.WITH_INPUT, covers=covers)
    submitted = cache(submit)
    yield Job(
        f"POST {run}/gate",
        lambda: send("POST", f"{submitted()}/gate", json={"min_pass_rate": 0.5}),
        Grows.WITH_INPUT,
        covers=(f"POST {run}/gate",),
    )

    spans = SPANS_A_REQUEST // 10 * bench.scale
    logs = [Log(None, None, "note", n, bench.traffic.prose(500), {}, RESOURCES[0], SCOPE) for n in range(1, spans)]
    for signal, body in {"traces": bench.new_request(spans), "logs": encode_logs(logs), "metrics": b""}.items():
        for prefix in PATH_PREFIXES:
            yield job("", "POST", f"{prefix}/v1/{signal}", Grows.WITH_INPUT, content=body, headers=PROTOBUF)


def _pages(bench: Bench) -> dict[str, tuple[str, dict[str, str] | None]]:
    prompt = f"/traces/{bench.long_prompt_trace}"
    span = f"{prompt}/spans/{bench.store.spans(bench.long_prompt_trace)[-1].span_id}"
    return requests_for(bench.store) | {
        "overview, last hour": (f"/?since={bench.lately}", None),
        "a trace with a 100 KB prompt": (prompt, None),
        "that prompt's span": (span, None),
        "that span as JSON": (f"{span}.json", None),
        "a conversation": (f"/conversation?id={LONG_PROMPT}", None),
        "a long conversation": (f"/conversation?id={LONG_CONVERSATION}", None),
        "datasets": ("/datasets", None),
        "adding a golden": ("/datasets", {"name": "picked", "trace_id": bench.long_prompt_trace}),
        "a query, as CSV": ("/sql.csv", {"recipe": "tokens-by-model"}),
        "a style sheet": ("/static/base.css", None),
    }
