"""Turns recorded traffic into goldens, so that a failure becomes a regression test."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from spanscore_collector.case import Case
from spanscore_collector.store import Selection, Store
from spanscore_scorer.goldens import AnyGolden, Golden
from spanscore_scorer.simulation.conversation import replay_golden


def goldens_from_traffic(
    store: Store, selection: Selection, *, conversations: bool = False, as_expected: bool = False
) -> Iterator[AnyGolden]:
    """A golden for each selected trace, or a script of the user's messages for each session.

    What the application did becomes the expectation only with `as_expected`: often it is the very fault.
    Cases whose question was not recorded or was cut, and conversations that lack turns, are left out.
    """
    condition, params = selection.sql()
    with store.read() as con:
        query = f"SELECT trace_id, user_id FROM traces WHERE user_id IS NOT NULL AND {condition}"
        users = dict(con.execute(query, params).fetchall())
    for case, _ in chain.from_iterable(store.conversations(selection) if conversations else store.cases(selection)):
        turns = case.turns or (case,)
        if {"input", "turns"} & set(case.cut) or not any(turn.input and turn.input.strip() for turn in turns):
            continue
        source = {
            "source_trace_id": case.trace_id,
            "source_session_id": case.session_id,
            "source_user_id": next((users[turn.trace_id] for turn in turns if turn.trace_id in users), None),
        }
        fields: dict[str, Any] = {"metadata": {key: value for key, value in source.items() if value}}
        if as_expected and case.tools_called is not None:
            fields["expected_tools"] = _tools(case)
        if conversations:
            script = replay_golden(case)
            yield type(script).model_validate({**dict(script), **fields})
        else:
            is_whole = "output" not in case.cut
            yield Golden(input=case.input, expected_output=case.output if as_expected and is_whole else None, **fields)


def _tools(case: Case) -> list[dict[str, Any]]:
    done = [call for call in case.tools_called or () if not call.error]
    return [{"name": call.name, "arguments": None if call.arguments_cut else call.arguments} for call in done]
