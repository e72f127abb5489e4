"""A job for each route of `spanscore serve`: receivers, API and pages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import grpc
import httpx
from starlette.routing import Route, compile_path

from spanscore_collector.otlp.encode import encode_logs
from spanscore_collector.receivers.access import Access
from spanscore_collector.receivers.http_receiver import PATH_PREFIXES, HttpReceiver
from spanscore_collector.records import Log
from spanscore_collector.store import Store
from spanscore_console import web
from spanscore_console.api.gateway import PREFIX
from spanscore_console.api.operations import OPERATIONS
from spanscore_console.server.app import create_app
from timing import pages
from timing.bench import Bench
from timing.jobs import Grows, Job
from timing.traffic import RESOURCES, SCOPE, SPANS_A_REQUEST

PROTOBUF = {"Content-Type": "application/x-protobuf"}
GRPC_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}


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
        reply = client.request(method, bench.server.url + path, **content)
        if reply.is_error or 'role="alert"' in reply.text:
            raise RuntimeError(f"{path} answered {reply.status_code}: {reply.text[:300]}")
        return reply

    def job(name: str, method: str, path: str, grows: Grows = Grows.NOT, **content: object) -> Job:
        asked = f"{method} {path.partition('?')[0]}"
        route = next(route for route in known if compile_path(f"/{route}")[0].match(f"/{asked}"))
        target_ms = pages.TARGET_MS if name.startswith("page") else None
        work = partial(send, method, path, **content)
        return Job(name or route, work, grows, covers=(route,), target_ms=target_ms, prepare=lambda: bench.server)

    for name, (path, form) in pages.requests(bench).items():
        grows = Grows.WITH_STORE if name.startswith(pages.WHOLE_STORE) and "?since=" not in path else Grows.NOT
        page = job(f"page: {name}", "POST" if form else "GET", path, grows, data=form)
        yield replace(page, once=name in pages.UNREPEATABLE)
    yield from pages.browser_jobs(bench)
    # A page does not wait for this. The answer is kept for a while, so only the first is timed.
    yield replace(job("the causes, brought up to date", "GET", "/failures/top", Grows.WITH_STORE), once=True)

    unknown = "GET /{path:path}"
    yield Job("page: an unknown address", lambda: client.get(f"{bench.server.url}/nowhere"), covers=(unknown,))
    for path in "/healthz", "/login", f"{PREFIX}/collections", f"{PREFIX}/datasets", f"{PREFIX}/datasets/orders":
        yield job("", "GET", path)
    yield job("", "GET", f"{PREFIX}/openapi.json")
    yield job("", "POST", "/login")
    yield job("", "POST", "/logout")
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
        prepare=submitted,
    )

    @cache
    def channel() -> grpc.Channel:
        return bench.stack.enter_context(grpc.insecure_channel(bench.server.grpc, [("grpc.enable_http_proxy", 0)]))

    def export(method: str, body: bytes) -> None:
        channel().unary_unary(method)(body)

    spans = SPANS_A_REQUEST // 10 * bench.scale
    logs = [Log(None, None, "note", n, bench.traffic.prose(500), {}, RESOURCES[0], SCOPE) for n in range(1, spans)]
    for signal, body in {"traces": bench.new_request(spans), "logs": encode_logs(logs), "metrics": b""}.items():
        for prefix in PATH_PREFIXES:
            yield job("", "POST", f"{prefix}/v1/{signal}", Grows.WITH_INPUT, content=body, headers=PROTOBUF)
        yield Job(f"gRPC: {signal}", partial(export, GRPC_METHODS[signal], body), Grows.WITH_INPUT, covers=())
