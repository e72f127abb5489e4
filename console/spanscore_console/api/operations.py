"""The API's addresses. What an operation takes and returns is read from its method's signature."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, get_type_hints

from starlette.routing import compile_path

from spanscore_console.api.service import Service


class Operation:
    """Its method's parameters are those of the path, and any of `query`, `body` and `size` (the body's, in bytes)."""

    def __init__(self, method: str, path: str, perform: Callable[..., Any], status: int = 200) -> None:
        self.method, self.path, self.perform, self.status = method, path, perform, status
        self.pattern = compile_path(path)[0]

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.perform)


OPERATIONS = [
    Operation("GET", "/collections", Service.list_collections),
    Operation("GET", "/datasets", Service.list_datasets),
    Operation("GET", "/datasets/{name}", Service.pull_dataset),
    Operation("POST", "/runs", Service.create_run, 202),
    Operation("POST", "/runs/{run_id}/attempts", Service.add_attempts, 202),
    Operation("GET", "/runs/{run_id}", Service.fetch_run),
    Operation("POST", "/runs/{run_id}/gate", Service.gate_run),
    Operation("POST", "/user-turns", Service.next_user_turn),
]
