"""The list of conversations, and one of them as a transcript."""

from msgspec import Struct

from spanscore_collector.store import Store
from spanscore_console.web.additions import offer
from spanscore_console.web.filters import read_filters
from spanscore_console.web.labelling import own_labels
from spanscore_console.web.params import Params, read_params
from spanscore_console.web.rendering import Page
from spanscore_scorer.browse import PageNumber, cause_of, filter_choices, find_conversations, read_transcript


class Wanted(Struct):
    id: str
    page: PageNumber | None = None


def listing(store: Store, params: Params) -> Page:
    with store.read() as con:
        filters = read_filters(con, params)
        values = {"listing": find_conversations(con, filters), "choices": filter_choices(con, filters)}
    return Page("conversations.html", {**values, "filters": filters})


def transcript(store: Store, params: Params) -> Page:
    wanted = read_params(params, Wanted)
    with store.read() as con:
        shown = read_transcript(con, wanted.id, wanted.page)
        addition = offer(con, params, trace_id=shown.turns.rows[0].trace_id, conversation=True)
        labels = own_labels(con, params, [wanted.id])
        bad_turns = [turn.trace_id for turn in shown.turns.rows if turn.number == shown.bad_turn]
        cause = next(filter(None, (cause_of(con, case_id) for case_id in [wanted.id, *bad_turns])), None)
    return Page("conversation.html", {**shown._asdict(), "labels": labels, "addition": addition, "cause": cause})
