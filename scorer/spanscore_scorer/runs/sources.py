"""Turns what `evaluate` was given into an application, goldens or ready-made attempts."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import convert, json

from spanscore.errors import SpanscoreError
from spanscore.redaction.redactor import Redactor
from spanscore.tracing import runtime
from spanscore_collector.case import Case
from spanscore_scorer.datasets.stored import Dataset
from spanscore_scorer.goldens import AnyGolden, Golden, as_goldens, goldens_digest, read_goldens
from spanscore_scorer.results.run_record import Attempt
from spanscore_scorer.runs.apps import App, FunctionApp

Rows = Iterable[Any] | str | os.PathLike[str]


def app_from(given: Any) -> App:
    if isinstance(given, str):
        from spanscore_scorer.runs.http_app import HttpApp

        return HttpApp(given)
    return given if isinstance(given, App) else FunctionApp(given)


def goldens_from(given: Rows) -> tuple[list[AnyGolden], dict[str, Any]]:
    """The goldens, and the fields of a run that say which they were."""
    origin: dict[str, Any] = {}
    if isinstance(given, str | os.PathLike):
        goldens, origin = read_goldens(given), {"dataset": Path(given).name}
    else:
        goldens = as_goldens([given] if isinstance(given, AnyGolden | dict) else given)
    if isinstance(given, Dataset):
        origin = {"dataset": given.name, "dataset_version": given.version}
    for number, golden in enumerate(goldens, 1):
        if isinstance(golden, Golden) and not golden.input.strip():
            raise SpanscoreError(f"golden {number}: field input: is required to call the application")
    return goldens, {**origin, "goldens_digest": goldens_digest(goldens)}


def ready_made_attempts(given: Rows) -> list[Attempt]:
    from spanscore_scorer.datasets.case_files import as_cases, read_cases

    cases = read_cases(given) if isinstance(given, str | os.PathLike) else as_cases(given)
    return [
        Attempt(golden_id=case.id, case=case, app_error=f"the application failed: {case.error}" if case.error else None)
        for case in _masked(cases)
    ]


def _masked(cases: Iterable[Case]) -> Iterator[Case]:
    """As a trace would be, since they are stored and quoted in reports as one is."""
    redactor = active_redactor()
    for case in cases:
        encoded = json.encode(case, enc_hook=str)
        yield convert(redactor.value(json.decode(encoded)), Case) if redactor.might_match(encoded) else case


def active_redactor() -> Redactor:
    """What the application keeps out of its traces is kept out of its test data too."""
    return runtime.active.redactor if runtime.active else Redactor()
