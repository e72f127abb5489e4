"""The arguments of `init()`, checked and completed from the environment."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from spanscore.errors import SpanscoreError
from spanscore.paths import database_path

SETTINGS_VARIABLE = "SPANSCORE_TRACE"
"""JSON: the options of `spanscore trace`, as arguments of `init()`."""
INBOX_CAP = 1 << 30
PROTOCOLS = ("http/protobuf", "grpc")


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None leaves it to the exporter, which reads the OTEL_* variables."""
    protocol: str


def launch_options() -> dict[str, Any]:
    """Those of `spanscore trace`, which hold even when the program calls `init()` itself."""
    options: dict[str, Any] = json.loads(_variable(SETTINGS_VARIABLE) or "{}")
    return options


def destination(
    db: str | os.PathLike[str] | None, endpoint: str | None, protocol: str | None
) -> Path | Endpoint | None:
    """An argument wins over the environment, and there an endpoint wins over $SPANSCORE_DB."""
    if db and endpoint:
        raise SpanscoreError("Give init() either db or endpoint, not both: spans go to one place.")
    if not db and not endpoint and _variable("OTEL_TRACES_EXPORTER").lower() == "none":
        return None
    url = endpoint or _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    if db or not url:
        database = database_path(db)
        if database.is_dir():
            raise SpanscoreError(f"{database} is a folder: db names a file, such as {database / 'spanscore.duckdb'}.")
        return database

    protocol = protocol or _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        protocol = protocol or ("grpc" if parts.port == 4317 else "http/protobuf")
    except ValueError as error:
        raise SpanscoreError(f"The endpoint is not a URL such as http://localhost:4318: {error}.") from error
    check_choice("The OTLP protocol", protocol, PROTOCOLS)
    if protocol != "grpc" and not (parts.scheme in ("http", "https") and parts.hostname):
        raise SpanscoreError("The endpoint must start with http:// or https://, as in http://localhost:4318.")
    if endpoint and protocol != "grpc" and not parts.path.rstrip("/").endswith("/traces"):
        endpoint = parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()
    return Endpoint(endpoint or None, protocol)


def sample_rate(given: float | None) -> float:
    rate: object = given
    if rate is None:
        sampler = _variable("OTEL_TRACES_SAMPLER").lower().removeprefix("parentbased_")
        rate = number("OTEL_TRACES_SAMPLER_ARG", 1) if sampler == "traceidratio" else float(sampler != "always_off")
    if not isinstance(rate, int | float) or not 0 <= rate <= 1:
        raise SpanscoreError(f"The sample rate must be a number from 0 to 1, not {rate!r}.")
    return rate


def follows_callers() -> bool:
    """Whether a `traceparent` header that says "not sampled" decides. Some load balancers send many such."""
    return _variable("OTEL_TRACES_SAMPLER").lower() not in ("always_on", "always_off", "traceidratio")


def capture_content(given: bool | None) -> bool:
    if given is None:
        return _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower() not in ("no_content", "false")
    if not isinstance(given, bool):  # the text "false" would switch it on
        raise SpanscoreError(f"capture_content must be True or False, not {given!r}.")
    return given


def is_disabled() -> bool:
    return _variable("OTEL_SDK_DISABLED").lower() == "true"


def number(variable: str, default: float) -> float:
    text = _variable(variable)
    try:
        value = float(text or default)
    except ValueError:
        value = -1
    if not 0 <= value < float("inf"):
        raise SpanscoreError(f"${variable} must be a number, zero or more, not {text!r}.")
    return value


def check_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise SpanscoreError(f"{what} must be one of {', '.join(choices)}, not {value!r}.")


def _variable(*names: str) -> str:
    return next((value for name in names if (value := os.environ.get(name, "").strip())), "")
