"""What the HTTP API answers. The server encodes these, the Python client decodes them, and OpenAPI describes them."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from spanscore_scorer.results.rates import Rate
from spanscore_scorer.results.run_view import GoldenResult
from spanscore_scorer.runs.run import Run

RunStatus = Literal["open", "queued", "running", "done", "failed"]


class Problem(Struct, frozen=True, omit_defaults=True):
    """A google.rpc.Status, as all of the server's errors are. `field` is the place in the request that is at fault."""

    code: int
    message: str
    field: str | None = None


class MetricEntry(Struct, frozen=True):
    name: str
    method: str
    settings: dict[str, Any]


class CollectionEntry(Struct, frozen=True):
    """One that cannot be used, say for lack of a judge, has a `problem` and no metrics."""

    name: str
    metrics: list[MetricEntry]
    problem: str | None = None


class CollectionList(Struct, frozen=True):
    """`judge` is the server's model, which also plays the simulated user."""

    collections: list[CollectionEntry]
    judge: str | None


class DatasetEntry(Struct, frozen=True):
    name: str
    version: int
    goldens: int
    saved_at: datetime


class DatasetList(Struct, frozen=True):
    """Every version of every dataset."""

    datasets: list[DatasetEntry]


class DatasetGolden(Struct, frozen=True):
    """Send `golden_id` back with each attempt: it is what pairs a golden with itself in a baseline."""

    golden_id: str
    golden: dict[str, Any]


class DatasetContent(Struct, frozen=True):
    name: str
    version: int
    goldens: list[DatasetGolden]


class RunState(Struct, frozen=True, kw_only=True):
    """`open` awaits more attempts. Only a run that is `done` has results, and one that `failed` has an `error`.

    `progress` is the share of the scoring that is finished. The first of `rates` is for all metrics together.
    """

    id: str
    status: RunStatus
    planned: int
    received: int
    progress: float = 0.0
    error: str | None = None
    pass_rate: float | None = None
    rates: list[Rate] | None = None
    goldens: list[GoldenResult] | None = None
    run: Run | None = None
