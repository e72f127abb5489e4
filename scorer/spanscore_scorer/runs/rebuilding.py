"""Stores the spans of a run's trials, and turns each trial into an attempt with its case."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from spanscore.inbox import write_request
from spanscore.paths import CONFIG_NAME
from spanscore.redaction.config import read_redactor
from spanscore_collector.case import Case, Passage, conversation
from spanscore_collector.otlp.masking import mask_request
from spanscore_collector.otlp.signals import TRACES
from spanscore_collector.store import Store
from spanscore_collector.store.access import extents
from spanscore_collector.store.read.cases import decode_case
from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.goldens import Golden
from spanscore_scorer.results.run_record import Attempt
from spanscore_scorer.runs.replaying import divergence_of, with_grounds
from spanscore_scorer.runs.trials import ROOT_SPAN_NAME, Trial
from spanscore_scorer.scoring.golden_index import Masker

MAX_SPAN_WAIT_SECONDS = 600
"""The longest that a submitted run may wait for its traces."""
REQUEST_BYTES = 4 * 2**20
POLL_SECONDS = 0.25
QUIET_SECONDS = 1.0
"""How long no span of a remote application must have come before its traces count as whole."""

_PROGRESS = f"SELECT trace_id, span_count, settled FROM traces WHERE trace_id {IN_JSON_LIST}"
_SETTLED = f"SELECT trace_id FROM traces WHERE settled AND trace_id {IN_JSON_LIST}"
# A service's outermost span ends, and so is exported, last.
_ANSWERED = f"""
    SELECT DISTINCT trace_id FROM traces JOIN spans USING (trace_id)
    WHERE parent_span_id = root_span_id AND trace_id {IN_JSON_LIST}
"""


def store_spans(store: Store, trials: Sequence[Trial]) -> None:
    body = bytearray()
    for trial in trials:
        for recording in trial.recordings:
            body += recording.request()  # protobuf messages merge by concatenation
        if len(body) >= REQUEST_BYTES or (body and trial is trials[-1]):
            write_request(store.inbox, _masked_for(store, bytes(body)))
            body.clear()


def _masked_for(store: Store, body: bytes) -> bytes:
    """The tracer has read the current folder's rules, but did not know which store its spans would go to."""
    if store.config == Path(CONFIG_NAME).resolve() or not store.config.exists():
        return body
    request = TRACES.request_type.FromString(body)
    mask_request(request, read_redactor(store.config))
    return request.SerializeToString()


def settled_traces(store: Store, trace_ids: Sequence[str]) -> set[str]:
    with store.read() as con:
        return {trace_id for (trace_id,) in con.execute(_SETTLED, [json_list(trace_ids)]).fetchall()}


def wait_for_spans(store: Store, trials: Sequence[Trial], seconds: float) -> set[str]:
    """Returns the traces for which the remote application's spans did not come in time."""
    answered = [trace_id for trial in trials for trace_id in trial.trace_ids[: -1 if _crashed(trial) else None]]
    return wait_for_traces(store, set(answered), seconds, arrived=_ANSWERED)


def wait_for_traces(store: Store, trace_ids: set[str], seconds: float, *, arrived: str = _SETTLED) -> set[str]:
    """Returns those that the query `arrived` did not give in time. Spans can follow, so it also waits for quiet."""
    deadline, wanted = time.monotonic() + seconds, [json_list(list(trace_ids))]
    seen, changed_at = None, 0.0
    while trace_ids:
        with store.read() as con:
            if (state := set(con.execute(_PROGRESS, wanted).fetchall())) != seen:
                missing = trace_ids - {row[0] for row in con.execute(arrived, wanted).fetchall()}
                seen, changed_at = state, time.monotonic()
        now = time.monotonic()
        if now >= deadline or (not missing and now - changed_at >= QUIET_SECONDS):
            return missing
        time.sleep(POLL_SECONDS)
    return set()


def attempts_of(store: Store, trials: Sequence[Trial], masker: Masker, missing: set[str]) -> list[Attempt]:
    trace_ids = {trace_id for trial in trials for trace_id in trial.trace_ids} - missing
    with store.read() as con:
        rows = extents.select(con, "trace_rows", "span_count, name, case_json", extents.find(con, trace_ids))
    # If no call made a span of its own, nothing shows that no tool was called or nothing retrieved.
    is_traced = any(span_count > 1 or name != ROOT_SPAN_NAME for span_count, name, _ in rows)
    unknown = {} if is_traced else {"tools_called": None, "retrievals": None}
    stored = (decode_case(encoded) for _, _, encoded in rows if encoded)
    cases = {case.id: structs.replace(case, **unknown) for case in stored}
    return [_attempt(trial, cases, masker, store) for trial in trials]


def _attempt(trial: Trial, cases: dict[str, Case], masker: Masker, store: Store) -> Attempt:
    turns = [cases.get(trace_id) or Case(id=trace_id, trace_id=trace_id) for trace_id in trial.trace_ids]
    fault = None
    if trial.stop_reason == "simulator_fault":
        fault = f"the simulated user failed: {trial.error}"
    elif not turns or not cases.keys() >= set(trial.trace_ids):
        fault = f"the application's spans did not reach {store.path}; it must export them to a collector on that file"
    unasked = trial.player.unasked() if trial.player else trial.unasked
    case = _case(trial, [with_grounds(turn, unasked) for turn in turns])
    crashed = _crashed(trial) or case.error is not None
    if divergence := divergence_of(trial.player, case) if trial.player else trial.divergence:
        fault, crashed = divergence, False  # what followed says nothing of the application
    return Attempt(
        golden_id=trial.golden_id,
        repeat=trial.repeat,
        case=masker.expecting(case, trial.golden.expected),
        # The trace has the message as the application's own redaction rules left it.
        app_error=f"the application failed: {case.error or type(trial.error).__name__}" if crashed else None,
        fault=None if crashed else fault,
        stop_reason=trial.stop_reason,
    )


def _case(trial: Trial, turns: list[Case]) -> Case:
    golden = trial.golden
    if not turns:
        return Case(id=trial.thread_id or f"{trial.golden_id}/{trial.repeat}")
    if isinstance(golden, Golden):
        case = turns[0]
    else:
        # The given turns are context: the agent did not say them, so they are not scored as its turns.
        answered = max((index + 1 for index, turn in enumerate(golden.turns) if turn.role == "assistant"), default=0)
        given = tuple(Passage(turn.role, turn.content) for turn in golden.turns[:answered])
        first = structs.replace(turns[0], history=turns[0].history or given)
        case = conversation(str(trial.thread_id), [first, *turns[1:]])
    return structs.replace(case, metadata={**golden.metadata, **case.metadata})


def _crashed(trial: Trial) -> bool:
    return trial.error is not None and trial.stop_reason != "simulator_fault"
