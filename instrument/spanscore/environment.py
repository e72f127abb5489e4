"""The OTEL_* variables. As OpenTelemetry specifies, a bad or unsupported value gets a warning and counts as unset.

Besides those that stand in for a keyword of `init()`, these are honoured: the other OTEL_EXPORTER_OTLP_* variables
(headers, TLS, compression, timeout), OTEL_RESOURCE_ATTRIBUTES, OTEL_SDK_DISABLED, OTEL_TRACES_EXPORTER=none,
OTEL_BSP_SCHEDULE_DELAY, OTEL_BSP_MAX_QUEUE_SIZE, OTEL_BSP_MAX_EXPORT_BATCH_SIZE, the attribute limits, and
OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=NO_CONTENT.

A keyword wins over the environment. If the environment names both an endpoint and a database, the endpoint wins. Under
`spanscore trace`, the command's options fill in what the program's own `init()` leaves out, and --redact and
--no-content always hold.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from spanscore import guard

NO_CONTENT = ("no_content", "false", "0", "no", "off")
_CONTENT = ("span_only", "event_only", "span_and_event", "true", "1")
_SAMPLERS = ("always_on", "always_off", "traceidratio")
_Check = tuple[str, Callable[[str], object]]
"""What a value must be, and the test of that, which may also raise ValueError or OSError."""


def read(*names: str) -> str:
    """The first good value of these variables, or an empty text."""
    return next((value for name in names if (value := os.environ.get(name, "").strip()) and _is_good(name, value)), "")


@contextmanager
def vetted(*unusable: str) -> Iterator[None]:
    """Hides the bad values for a moment from OpenTelemetry's own code, which raises on many of them."""
    found = {name: os.environ.get(name, "") for name in list(os.environ) if name.startswith("OTEL_")}
    bad = {name: value for name, value in found.items() if name in unusable or not _is_good(name, value.strip())}
    for name in bad:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        os.environ.update(bad)


def import_sdk() -> None:
    """The SDK reads a limit as it is imported."""
    with vetted():
        import_module("opentelemetry.sdk.trace")


def has_grpc() -> bool:
    return find_spec("opentelemetry.exporter.otlp.proto.grpc") is not None


def _is_good(name: str, value: str) -> bool:
    for pattern, (expected, test) in _CHECKS.items():
        if re.fullmatch(f"OTEL_(?:{pattern})", name):
            try:
                if value and test(value):
                    return True
            except (ValueError, OSError):
                pass
            if value:  # an empty one is unset, though not to all of OpenTelemetry's code
                guard.warn_once(name, "spanscore ignores $%s=%r, which is not %s.", name, value, expected)
            return False
    return True


def _one_of(*choices: str) -> _Check:
    return f"one of {', '.join(choices)}", lambda value: value.lower() in choices


def _are_plugins(group: str, value: str) -> bool:
    from importlib.metadata import entry_points

    known = {*entry_points(group=f"opentelemetry_{group}").names, *_KEYWORDS.get(group, ())}
    return {name.strip() for name in value.split(",")} <= known


def _plugins(group: str) -> _Check:
    return "installed", partial(_are_plugins, group)


def _is_protocol(value: str) -> bool:
    return value.lower() == "http/protobuf" or (value.lower() == "grpc" and has_grpc())


def _are_grpc_codes(value: str) -> bool:
    return has_grpc() and all(hasattr(import_module("grpc").StatusCode, c.strip().upper()) for c in value.split(","))


_KEYWORDS = {"propagator": ["none"], "resource_detector": ["*"]}
_OTLP = "EXPORTER_OTLP_(?:TRACES_)?"
_CHECKS: dict[str, _Check] = {
    "BSP_(?:SCHEDULE_DELAY|MAX_QUEUE_SIZE|MAX_EXPORT_BATCH_SIZE)": ("a number", lambda value: 0 <= float(value) < 1e12),
    r"\w+_(?:COUNT|LENGTH)_LIMIT": ("a whole number", lambda value: 0 <= int(value) < 1 << 63),
    "TRACES_SAMPLER": _one_of(*_SAMPLERS, *(f"parentbased_{name}" for name in _SAMPLERS)),
    "TRACES_SAMPLER_ARG": ("a number from 0 to 1", lambda value: 0 <= float(value) <= 1),
    "TRACES_EXPORTER": ("otlp or none", lambda value: re.search(r"(?i)otlp|^none$", value)),
    f"SDK_DISABLED|{_OTLP}INSECURE": _one_of("true", "false"),
    "INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": _one_of(*_CONTENT, *NO_CONTENT),
    f"{_OTLP}PROTOCOL": ("http/protobuf, or grpc with opentelemetry-exporter-otlp-proto-grpc installed", _is_protocol),
    f"{_OTLP}COMPRESSION": _one_of("gzip", "deflate", "none"),
    f"{_OTLP}TIMEOUT": ("a number of seconds", lambda value: 0 < float(value) < 1e9),
    f"{_OTLP}(?:CERTIFICATE|CLIENT_CERTIFICATE|CLIENT_KEY)": ("a file", lambda value: Path(value).exists()),
    "PROPAGATORS": _plugins("propagator"),
    "EXPERIMENTAL_RESOURCE_DETECTORS": _plugins("resource_detector"),
    "PYTHON_TRACER_PROVIDER": _plugins("tracer_provider"),
    "PYTHON_METER_PROVIDER": _plugins("meter_provider"),
    r"PYTHON_EXPORTER_OTLP_\w+_CREDENTIAL_PROVIDER": _plugins("otlp_credential_provider"),
    "PYTHON_EXPORTER_OTLP_GRPC_RETRYABLE_ERROR_CODES": ("a list of gRPC's codes", _are_grpc_codes),
}
