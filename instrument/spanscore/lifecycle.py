"""Starting and stopping the tracer, and what it does when the process forks or ends."""

import atexit
import os
import threading
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from spanscore import conventions, environment, guard, settings, termination
from spanscore.errors import SpanscoreError
from spanscore.export.outbox import Connect, Outbox, Stats
from spanscore.paths import CONFIG_NAME, config_path, database_path
from spanscore.redaction.redactor import RedactionRule, Redactor, listed_rules
from spanscore.tracing import generators, providers, runtime
from spanscore.tracing.sampling import ConsistentSampler

_lock = threading.RLock()
_undo = ExitStack()
_borrowers = 0
_borrowed: runtime.Runtime | None = None


@environment.vetted()
def init(
    *,
    db: str | os.PathLike[str] | None = None,
    endpoint: str | None = None,
    protocol: Literal["http/protobuf", "grpc"] | None = None,
    service_name: str | None = None,
    version: str | None = None,
    sample_rate: float | None = None,
    sample_by: Literal["trace", "session"] = "trace",
    capture_content: bool | None = None,
    redact: RedactionRule | Iterable[RedactionRule] = (),
    inbox_cap: int = settings.INBOX_CAP,
) -> None:
    """Starts tracing. A second call sends what is queued and replaces the first one's settings.

    Args:
        db: The database. Default: $SPANSCORE_DB, else spanscore.duckdb here.
        endpoint: An OTLP collector to send to instead. Default: $OTEL_EXPORTER_OTLP_ENDPOINT.
        protocol: Default: $OTEL_EXPORTER_OTLP_PROTOCOL, else gRPC for port 4317 and HTTP for any other.
        service_name: Default: $OTEL_SERVICE_NAME.
        version: The application's version, for comparing releases.
        sample_rate: The share of traces to keep. Default: as $OTEL_TRACES_SAMPLER says, else all.
        sample_by: "session" keeps or drops all the traces of a session together.
        capture_content: False records no prompts, arguments, results or error messages.
        redact: What to mask besides secrets: "email", "phone", "card", patterns, or functions of the text.
        inbox_cap: The most bytes that may wait on disk, beside the database or for a collector.
    """
    settings.check_choice("sample_by", sample_by, ("trace", "session"))
    if not isinstance(inbox_cap, int) or inbox_cap <= 0:
        raise SpanscoreError(f"inbox_cap must be a positive number of bytes, not {inbox_cap!r}.")
    launched = settings.launch_options()
    if not (db or endpoint):
        db, endpoint = launched.get("db"), launched.get("endpoint")
    service_name = service_name or launched.get("service_name")
    sample_rate = launched.get("sample_rate") if sample_rate is None else sample_rate
    capture_content = False if launched.get("capture_content") is False else capture_content
    target = settings.destination(db, endpoint, protocol)
    redactor = _redactor([*listed_rules(redact or ()), *launched.get("redact", ())], target)
    service = {"service.name": service_name, conventions.SERVICE_VERSION: version}
    started = runtime.Runtime(
        outbox=Outbox(_connector(target, inbox_cap, redactor), redactor, batch_bytes=inbox_cap // 4)
        if target
        else None,
        sampler=ConsistentSampler(
            settings.sample_rate(sample_rate),
            by_session=sample_by == "session",
            follows=settings.followed_callers(),
        ),
        redactor=redactor,
        capture_content=settings.capture_content(capture_content),
        service={name: str(value) for name, value in service.items() if value},
        database=target if isinstance(target, Path) else None,
    )
    with _lock:
        shutdown()
        if not settings.is_disabled():
            _activate(started)


def flush(timeout: float = 30) -> bool:
    """Sends the finished spans. False if some are still unsent, or if any was dropped since the last flush."""
    _queue_stragglers()
    current = runtime.active
    return current.outbox.flush(timeout) if current and current.outbox else True


def stats() -> Stats:
    """How many spans were exported, are queued and were dropped since `init()`."""
    current = runtime.active
    return current.outbox.stats() if current and current.outbox else Stats()


def shutdown(timeout: float | None = None) -> bool:
    """Flushes, stops tracing and removes every patch. It also happens at exit.

    With no timeout it waits for as long as the destination keeps taking spans, and five seconds once it does not.
    Spans that earlier processes left on disk get up to 30 seconds of that.
    """
    with _lock:
        current = runtime.active
        with guard.Guard("removing the patches"):
            _undo.close()
        generators.finish_all()
        _queue_stragglers()
        runtime.active = None
        return current.outbox.close(timeout) if current and current.outbox else True


@guard.guarded
def end_left_streams(trace_ids: Container[int] | None = None) -> None:
    """Ends the spans of model streams that the application stopped reading but still holds."""
    if runtime.active:
        from spanscore.integrations import bodies

        bodies.end_left_streams(trace_ids)


def _queue_stragglers() -> None:
    end_left_streams()
    if runtime.active:
        runtime.active.release_held()


@contextmanager
def borrowed() -> Iterator[None]:
    """Tracing for the length of a block. Without `init()`, it runs with no destination until the last block ends."""
    global _borrowers, _borrowed
    with _lock:
        if runtime.active is None:
            with environment.vetted():
                _borrowed = runtime.Runtime(
                    outbox=None,
                    sampler=ConsistentSampler(0),
                    redactor=_redactor([], database_path()),
                    capture_content=settings.capture_content(None),
                    service={},
                )
                _activate(_borrowed)
        _borrowers += 1
    try:
        yield
    finally:
        with _lock:
            _borrowers -= 1
            if not _borrowers and runtime.active is _borrowed:
                shutdown()


def _connector(target: Path | settings.Endpoint, cap: int, redactor: Redactor) -> Connect:
    if isinstance(target, Path):
        from spanscore.export.embedded import InboxDestination

        return lambda lose: InboxDestination(target, cap)
    from spanscore.export.backlog import Backlog
    from spanscore.export.otlp import OtlpSender

    return partial(Backlog, partial(OtlpSender, target, redactor.secrets_only.text), target.backlog_folder(), cap)


def _redactor(rules: list[RedactionRule], target: object) -> Redactor:
    """With the rules of spanscore.toml too, here and beside the database: no collector may stand between."""
    configs = [Path(CONFIG_NAME), *([config_path(target)] if isinstance(target, Path) else [])]
    if not any(map(os.path.exists, configs)):
        return Redactor(rules)
    from spanscore.redaction.config import read_redactor  # most applications have no such file to parse

    return read_redactor(*configs, rules=rules)


def _activate(started: runtime.Runtime) -> None:
    # They load asyncio and pools, which only a running tracer needs.
    from spanscore import integrations
    from spanscore.tracing import propagation

    runtime.active = started
    providers.join(_undo)
    propagation.install(_undo)
    termination.install(_undo)
    with guard.Guard("patching libraries"):
        _undo.callback(integrations.uninstall)
        integrations.install()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    runtime.recorded.clear()
    termination.restore_default()
    if runtime.active and runtime.active.outbox:
        runtime.active.outbox.reset()
        runtime.active.deferral.reset()


atexit.register(shutdown)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
