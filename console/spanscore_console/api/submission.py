"""A run's attempts as they were submitted, and how they become cases.

A client with no sender's token can put its traces' spans in the request, but they cannot change a trace that has
settled. Traces sent by OTLP count as traffic until their run is stored.
"""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from spanscore.inbox import write_request
from spanscore.redaction.redactor import Redactor
from spanscore_collector.otlp import TRACES, Admission, BadRequest, decode_spans, encode_spans
from spanscore_collector.records import Span
from spanscore_collector.store import Store
from spanscore_console.api.bodies import BadField
from spanscore_console.api.limits import MAX_ATTEMPTS_A_REQUEST
from spanscore_console.api.requests import NewRun, RunPart, SubmittedCase, SubmittedTrace
from spanscore_scorer.goldens import AnyGolden, ConversationalGolden, Golden, golden_ids
from spanscore_scorer.results import Attempt
from spanscore_scorer.runs import Trial, attempts_of, settled_traces, wait_for_spans, wait_for_traces
from spanscore_scorer.scoring import Masker

_NOT_TEXT = ("id", "collection", "spans", "trace_ids")
"""Of a run and of its traces. They are checked against a pattern or a list, and spans are redacted once decoded."""


def redacted(fields: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """A run or a part of one, before anything else looks at it."""
    lists = {name: rows for name in ("cases", "traces") if isinstance(rows := fields.get(name), list)}
    if sum(map(len, lists.values())) > MAX_ATTEMPTS_A_REQUEST:
        problem = f"a request may hold {MAX_ATTEMPTS_A_REQUEST:,} attempts at most; send the run in parts"
        raise BadField(max(lists, key=lambda name: len(lists[name])), problem, status=413)

    def masked(record: dict[str, Any], *unchanged: str) -> dict[str, Any]:
        return dict(record | redactor.value({name: value for name, value in record.items() if name not in unchanged}))

    if "traces" not in lists:
        return masked(fields, *_NOT_TEXT)
    traces = [masked(trace, *_NOT_TEXT) if isinstance(trace, dict) else trace for trace in lists["traces"]]
    return masked(fields, *_NOT_TEXT, "traces") | {"traces": traces}


class Submission:
    """Held in memory until it is whole, so a run that is abandoned leaves no text behind."""

    def __init__(self, request: NewRun) -> None:
        self.planned = request.planned or len(request.cases) + len(request.traces)
        self._wait, self._await_service = request.wait, request.await_service
        self._entries: list[Attempt | Trial] = []
        self._spans: list[list[Span]] = []
        self._taken: set[tuple[object, ...]] = set()

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, part: RunPart, redactor: Redactor) -> None:
        """All of the part, or none of it."""
        if len(self) + len(part.cases) + len(part.traces) > self.planned:
            raise BadField("cases" if part.cases else "traces", f"the run was planned with {self.planned:,} attempts")
        entries: dict[str, Attempt | Trial] = {
            **{f"cases[{at}]": _attempt(row, len(self) + at + 1) for at, row in enumerate(part.cases)},
            **{f"traces[{at}]": _trial(reference) for at, reference in enumerate(part.traces)},
        }
        taken: set[tuple[object, ...]] = set()
        for place, entry in entries.items():
            for field, key in _identities(entry):
                if key in taken or key in self._taken:
                    raise BadField(f"{place}.{field}", f"the run already has {' '.join(map(str, key))}")
                taken.add(key)
        spans = _admitted(part, redactor)
        self._taken |= taken
        self._entries += entries.values()
        self._spans += spans

    def attempts(self, store: Store, config: Path) -> list[Attempt]:
        """Waits for the traces that are still on their way."""
        trials = [entry for entry in self._entries if isinstance(entry, Trial)]
        rebuilt = iter(self._rebuild(store, config, trials) if trials else ())
        return [next(rebuilt) if isinstance(entry, Trial) else entry for entry in self._entries]

    def _rebuild(self, store: Store, config: Path, trials: Sequence[Trial]) -> list[Attempt]:
        trace_ids = [trace_id for trial in trials for trace_id in trial.trace_ids]
        brought = self._store_spans(store, trace_ids)
        if self._await_service:
            missing = wait_for_spans(store, trials, self._wait)
        else:
            missing = wait_for_traces(store, set(trace_ids) - brought, self._wait)
        attempts = attempts_of(store, trials, Masker(config), missing)
        return [_reworded(attempt, trial, missing) for attempt, trial in zip(attempts, trials, strict=True)]

    def _store_spans(self, store: Store, trace_ids: list[str]) -> set[str]:
        """Returns the traces that they finish. A reader may add a run's traces, but not alter a finished one."""
        settled = settled_traces(store, trace_ids)
        finished = set()
        while self._spans:
            if spans := [span for span in self._spans.pop() if span.trace_id not in settled]:
                write_request(store.inbox, encode_spans(spans))
                finished |= {span.trace_id for span in spans if span.parent_span_id is None}
        return finished


def _attempt(row: SubmittedCase, number: int) -> Attempt:
    case = row.case(str(number))
    golden_id = row.golden_id or case.id
    if row.repeat > 1 and golden_id == case.id:
        case = structs.replace(case, id=f"{case.id}/{row.repeat}")
    case = structs.replace(case, error=row.app_error or case.error)
    failure = case.error and f"the application failed: {case.error}"
    return Attempt(golden_id=golden_id, repeat=row.repeat, case=case, app_error=failure)


def _trial(reference: SubmittedTrace) -> Trial:
    trace_ids = reference.trace_ids
    golden: AnyGolden
    if reference.golden is None:
        golden_id = trace_ids[0]
        unstated = ConversationalGolden.model_construct(scenario=None)  # type: ignore[arg-type]
        golden = Golden(trace_id=golden_id) if len(trace_ids) == 1 else unstated
    else:
        golden = reference.golden
        is_anonymous = isinstance(golden, Golden) and not (golden.id or golden.input)
        golden_id = trace_ids[0] if is_anonymous and trace_ids else golden_ids([golden])[0]
    golden_id = reference.golden_id or golden_id
    return Trial(
        golden,
        golden_id,
        reference.repeat,
        trace_ids=trace_ids,
        thread_id=reference.thread_id or f"{golden_id}/{reference.repeat}",
        error=RuntimeError(reference.error) if reference.error else None,
        stop_reason=reference.stop_reason,
        divergence=reference.divergence,
        unasked=reference.unasked,
    )


def _identities(entry: Attempt | Trial) -> list[tuple[str, tuple[object, ...]]]:
    """What no two attempts may share, each with the field to blame. Scores are matched to attempts by case id."""
    pairing = ("golden_id", ("golden", entry.golden_id, "with repeat", entry.repeat))
    if isinstance(entry, Attempt):
        return [("id", ("the id", entry.case.id)), pairing]
    traces = [("trace_ids", ("the id", trace_id)) for trace_id in entry.trace_ids]
    return [*traces, pairing, ("thread_id", ("the id", entry.thread_id))]


def _admitted(part: RunPart, redactor: Redactor) -> list[list[Span]]:
    admission = Admission(redactor)
    try:
        admitted = list(admission.from_protobuf(TRACES, base64.b64decode(part.spans, validate=True)))
    except (BadRequest, ValueError) as error:
        raise BadField("spans", f"should be an OTLP protobuf request in base64: {error}") from error
    if admission.rejections:
        raise BadField("spans", admission.losses())
    pieces = [decode_spans(piece.body) for piece in admitted]
    named = {trace_id for reference in part.traces for trace_id in reference.trace_ids}
    if others := {span.trace_id for spans in pieces for span in spans} - named:
        raise BadField("spans", f"trace {min(others)} is not among this request's `traces`; send traffic by OTLP")
    return pieces


def _reworded(attempt: Attempt, trial: Trial, missing: set[str]) -> Attempt:
    """In the client's terms: its own account of a failure, and no path on the server."""
    if attempt.app_error:
        return structs.replace(attempt, app_error=f"the application failed: {attempt.case.error or trial.error}")
    if attempt.fault and trial.stop_reason != "simulator_fault":
        late = next((trace_id for trace_id in trial.trace_ids if trace_id in missing), None)
        fault = f"trace {late} did not reach the server whole in time" if late else "a trace shows no LLM work"
        return structs.replace(attempt, fault=fault)
    return attempt
