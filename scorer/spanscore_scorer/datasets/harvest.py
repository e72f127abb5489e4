"""Turns recorded traffic into goldens, so that a failure becomes a regression test.

A golden keeps up to 100 earlier messages, and the user's comment as `user_comment` in its metadata. An input that the
dataset has already counts as new after other turns, or where other tools failed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from spanscore_collector.case import FEEDBACK, Case
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.tables import IN_JSON_LIST, json_list
from spanscore_scorer.datasets.recorded_calls import Spans, recorded_calls, spans_by_trace
from spanscore_scorer.goldens import AnyGolden, Golden, Turn
from spanscore_scorer.simulation.conversation import replay_golden

_CASES_AT_ONCE = 200
_MOST_EARLIER_MESSAGES = 100
_SESSIONS = f"""
    SELECT session_id, trace_id, input, output FROM traces
    WHERE is_case AND session_id {IN_JSON_LIST} ORDER BY start_time, trace_id
"""

Said = list[tuple[str, str | None]]
"""Messages, each after its role."""


def goldens_from_traffic(
    store: Store, selection: Selection, *, conversations: bool = False, as_expected: bool = False
) -> Iterator[AnyGolden]:
    """A golden for each selected trace, or a script of the user's messages for each session, with its recorded calls.

    What the application did becomes the expectation only with `as_expected`: often it is the very fault.
    Cases whose question was not recorded or was cut, and conversations that lack turns, are left out.
    """
    condition, params = selection.sql()
    with store.read() as con:
        query = f"SELECT trace_id, user_id FROM traces WHERE user_id IS NOT NULL AND {condition}"
        users = dict(con.execute(query, params).fetchall())
    for batch in (store.conversations if conversations else store.cases)(selection, batch_size=_CASES_AT_ONCE):
        cases = [case for case, _ in batch if _can_be_asked_again(case)]
        spans = spans_by_trace(store, [turn.trace_id for case in cases for turn in _turns(case) if turn.trace_id])
        earlier = {} if conversations else _said_before(store, cases)
        for case in cases:
            fields: dict[str, Any] = {"metadata": _metadata(case, users), "recorded_calls": _record(case, spans)}
            if as_expected and case.tools_called is not None:
                fields["expected_tools"] = _tools(case)
            if conversations:
                script = replay_golden(case)
                yield type(script).model_validate({**dict(script), **fields})
            else:
                answer = case.output if as_expected and "output" not in case.cut else None
                yield Golden(
                    input=case.input, expected_output=answer, turns=_history(case, earlier.get(case.id, [])), **fields
                )


class Failed(Protocol):
    """A case of a cause. One with no trace id is a whole conversation."""

    @property
    def trace_id(self) -> str | None: ...

    @property
    def session_id(self) -> str | None: ...


def goldens_from_failures(store: Store, cases: Sequence[Failed], *, conversations: bool = False) -> list[AnyGolden]:
    """Of `failures.varied_cases`, say. If one is a conversation they all are, since a dataset is of one kind."""
    trace_ids = [case.trace_id for case in cases if case.trace_id]
    if sessions := [case.session_id for case in cases if not case.trace_id and case.session_id]:
        with store.read() as con:
            trace_ids += [row[1] for row in con.execute(_SESSIONS, [json_list(sessions)]).fetchall()]
    return list(
        goldens_from_traffic(store, Selection(trace_ids=trace_ids), conversations=conversations or bool(sessions))
    )


def _turns(case: Case) -> Sequence[Case]:
    return case.turns or (case,)


def _can_be_asked_again(case: Case) -> bool:
    return not {"input", "turns"} & set(case.cut) and any((turn.input or "").strip() for turn in _turns(case))


def _metadata(case: Case, users: Mapping[str | None, str]) -> dict[str, Any]:
    feedback = (turn.metadata.get(FEEDBACK) for turn in _turns(case))
    comments = [
        str(text)
        for given in feedback
        if isinstance(given, dict)
        for name, text in given.items()
        if name.endswith(".comment")
    ]
    metadata = {
        "source_trace_id": case.trace_id,
        "source_session_id": case.session_id,
        "source_user_id": next((users[turn.trace_id] for turn in _turns(case) if turn.trace_id in users), None),
        "user_comment": "\n".join(comments),
    }
    return {key: value for key, value in metadata.items() if value}


def _record(case: Case, spans: Mapping[str, Spans]) -> list[Any] | None:
    """None if the trace does not show whether tools were called. A turn with no message is not played again."""
    calls, number = [], 0
    for turn in _turns(case):
        number += bool((turn.input or "").strip())
        calls += recorded_calls(turn, spans.get(turn.trace_id or "", {}), number if case.turns else None)
    return calls if calls or case.tools_called is not None else None


def _said_before(store: Store, cases: Sequence[Case]) -> dict[str, Said]:
    """By trace id, the latest of what its session's earlier traces hold."""
    sessions: dict[str, Said] = {case.session_id: [] for case in cases if case.session_id}
    wanted, found = {case.id for case in cases}, {}
    with store.read(drain=False) as con:
        rows = con.execute(_SESSIONS, [json_list(list(sessions))]).fetchall() if sessions else []
    for session_id, trace_id, asked, answered in rows:
        if trace_id in wanted:
            found[trace_id] = sessions[session_id][-_MOST_EARLIER_MESSAGES:]
        sessions[session_id] += [("user", asked), ("assistant", answered)]
    return found


def _history(case: Case, stored: Said) -> list[Turn]:
    """The session's earlier traces have what the user saw. What the model was told serves if it goes further back."""
    told = [(passage.role, passage.text) for passage in case.history if passage.role in ("user", "assistant")]
    said = told if sum(role == "user" for role, _ in told) > len(stored) / 2 else stored
    return [Turn(role=role, content=text) for role, text in said[-_MOST_EARLIER_MESSAGES:] if text]


def _tools(case: Case) -> list[dict[str, Any]]:
    done = [call for call in case.tools_called or () if not call.error]
    return [{"name": call.name, "arguments": None if call.arguments_cut else call.arguments} for call in done]
