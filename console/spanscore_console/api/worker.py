"""The process behind the API, which `gateway` starts. Each request gets a reply, whatever goes wrong on the way."""

import logging
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

from msgspec import json

from spanscore.errors import SpanscoreError
from spanscore_collector.children import join_parent
from spanscore_collector.receivers import Refusal
from spanscore_collector.store import StoreBusy
from spanscore_console.api.bodies import BadField, load_object, validated
from spanscore_console.api.gateway import PREFIX, Reply
from spanscore_console.api.limits import MAX_REQUESTS_AT_ONCE
from spanscore_console.api.openapi import document
from spanscore_console.api.operations import OPERATIONS, Api, Operation
from spanscore_console.api.requests import RunPart
from spanscore_console.api.submission import redacted
from spanscore_scorer.runs import Problem
from spanscore_scorer.service import ServiceSettings, Watch

log = logging.getLogger("spanscore.serve")

_OPERATIONS = [*OPERATIONS, Operation("GET", "/openapi.json", lambda api: document())]
_FAILED_PRECONDITION = 9

_encode = json.Encoder(enc_hook=str).encode


def main() -> None:
    requests: SimpleQueue[Any] = SimpleQueue()
    settings, parent = join_parent(ServiceSettings, requests.put)
    watch = Watch()
    watch.start()
    api = Api(settings, watch)
    threads = ThreadPoolExecutor(MAX_REQUESTS_AT_ONCE, thread_name_prefix="api")

    def reply(number: int, request: Any) -> None:
        parent.send((number, _answer(api, *request)))

    while True:
        threads.submit(reply, *requests.get())


def _answer(api: Api, method: str, path: str, query: dict[str, str], body: bytes) -> Reply:
    for operation in _OPERATIONS:
        if found := operation.pattern.fullmatch(path):
            break
    else:
        return _refused(Refusal(404, f"there is no such address; {PREFIX}/openapi.json lists them"))
    if method != operation.method:
        return _refused(Refusal(405, f"this address takes {operation.method}"), Allow=operation.method)
    try:
        arguments = found.groupdict() | _arguments(api, operation.types, query, body)
        return operation.status, _encode(operation.perform(api, **arguments)), {}
    except Refusal as refusal:
        return _refused(refusal)
    except StoreBusy as error:
        return _refused(Refusal(503, str(error)))
    except SpanscoreError as error:  # the server's config or its store, and nothing that the client sent
        return _refused(Refusal(500, str(error)))
    except BaseException:
        log.exception("%s %s%s failed.", method, PREFIX, operation.path)
        return _refused(Refusal(500, "internal error; the server's log has the cause"))


def _arguments(api: Api, types: dict[str, Any], query: dict[str, str], body: bytes) -> dict[str, Any]:
    arguments: dict[str, Any] = {"size": len(body)} if "size" in types else {}
    if "query" in types:
        arguments["query"] = validated(types["query"], query)
    elif query:
        raise BadField(min(query)[:100], "this address takes no query")
    if model := types.get("body"):
        fields = load_object(body)
        arguments["body"] = validated(model, redacted(fields, api.redactor) if issubclass(model, RunPart) else fields)
    return arguments


def _refused(refusal: Refusal, **headers: str) -> Reply:
    code = _FAILED_PRECONDITION if refusal.status in (409, 424) else refusal.rpc_code
    problem = Problem(code, str(refusal), refusal.field if isinstance(refusal, BadField) else None)
    return refusal.status, _encode(problem), headers


if __name__ == "__main__":
    main()
