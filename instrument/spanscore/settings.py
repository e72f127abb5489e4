"""The arguments of `init()`, checked and completed from the environment."""

import hashlib
import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from spanscore import environment, guard
from spanscore.errors import SpanscoreError
from spanscore.paths import database_path

SETTINGS_VARIABLE = "SPANSCORE_TRACE"
"""JSON: the options of `spanscore trace`, as arguments of `init()`."""
BACKLOG_VARIABLE = "SPANSCORE_BACKLOG_DIR"
INBOX_CAP = 1 << 30
PROTOCOLS = ("http/protobuf", "grpc")
_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None leaves it to the exporter, which reads the OTEL_* variables."""
    protocol: str

    def backlog_folder(self) -> Path:
        """One for each user, address and set of headers, since a header may say whose spans they are."""
        import tempfile

        headers = environment.read("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
        user = os.geteuid() if os.name != "nt" else None  # there each user has a temporary folder
        identity = ascii((user, self.url or environment.read(*_ENDPOINT_VARIABLES), headers))
        try:
            parent = environment.read(BACKLOG_VARIABLE) or tempfile.gettempdir()
        except OSError:  # nowhere to write, so the backlog stays in memory
            parent = os.devnull
        return Path(parent).absolute() / f"spanscore-backlog-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def launch_options() -> dict[str, Any]:
    """Those of `spanscore trace`, which hold even when the program calls `init()` itself."""
    options: dict[str, Any] = json.loads(environment.read(SETTINGS_VARIABLE) or "{}")
    return options


def destination(
    db: str | os.PathLike[str] | None, endpoint: str | None, protocol: str | None
) -> Path | Endpoint | None:
    """An argument wins over the environment, and there an endpoint wins over $SPANSCORE_DB."""
    if db and endpoint:
        raise SpanscoreError("Give init() either db or endpoint, not both: spans go to one place.")
    if not db and not endpoint and environment.read("OTEL_TRACES_EXPORTER").lower() == "none":
        return None
    if protocol:
        check_choice("The OTLP protocol", protocol, PROTOCOLS)
    if endpoint:
        return _endpoint(endpoint, protocol, is_given=True)
    if not db and (url := environment.read(*_ENDPOINT_VARIABLES)):
        try:
            return _endpoint(url, protocol, is_given=False)
        except SpanscoreError as error:
            name = next(filter(environment.read, _ENDPOINT_VARIABLES))
            guard.warn_once(name, "spanscore ignores $%s and writes to %s. %s", name, database_path(), error)
    database = database_path(db)
    if database.is_dir():
        raise SpanscoreError(f"{database} is a folder: db names a file, such as {database / 'spanscore.duckdb'}.")
    return database


def _endpoint(url: str, protocol: str | None, *, is_given: bool) -> Endpoint:
    protocol = protocol or environment.read("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL").lower()
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        by_port = "grpc" if parts.port == 4317 else "http/protobuf"
    except ValueError as error:
        raise SpanscoreError(f"The endpoint is not a URL such as http://localhost:4318: {error}.") from error
    protocol = protocol or by_port
    if protocol == "grpc" and not environment.has_grpc():
        raise SpanscoreError("gRPC needs spanscore-tracing[grpc]. Install that, or use a collector's HTTP port, 4318.")
    if protocol != "grpc" and not (parts.scheme in ("http", "https") and parts.hostname):
        raise SpanscoreError("The endpoint must start with http:// or https://, as in http://localhost:4318.")
    if protocol != "grpc" and not parts.path.rstrip("/").endswith("/traces"):
        url = parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()
    return Endpoint(url if is_given else None, protocol)


def sample_rate(given: float | None) -> float:
    if given is None:
        sampler = _sampler().removeprefix("parentbased_")
        return number("OTEL_TRACES_SAMPLER_ARG", 1) if sampler == "traceidratio" else float(sampler != "always_off")
    if not isinstance(given, int | float) or not 0 <= given <= 1:
        raise SpanscoreError(f"The sample rate must be a number from 0 to 1, not {given!r}.")
    return given


def followed_callers() -> Literal["all", "deliberate", "none"]:
    """Whose decision in a `traceparent` header holds. Load balancers mark most requests as not sampled."""
    if not (sampler := _sampler()):
        return "deliberate"
    return "all" if sampler.startswith("parentbased_") else "none"


def capture_content(given: bool | None) -> bool:
    if given is None:
        return (
            environment.read("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower() not in environment.NO_CONTENT
        )
    if not isinstance(given, bool):  # the text "false" would switch it on
        raise SpanscoreError(f"capture_content must be True or False, not {given!r}.")
    return given


def is_disabled() -> bool:
    return environment.read("OTEL_SDK_DISABLED").lower() == "true"


def number(variable: str, default: float) -> float:
    return float(environment.read(variable) or default)


def check_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise SpanscoreError(f"{what} must be one of {', '.join(choices)}, not {value!r}.")


def _sampler() -> str:
    return environment.read("OTEL_TRACES_SAMPLER").lower()
