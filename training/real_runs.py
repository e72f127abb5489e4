"""Real agent conversations with errors planted in them: by code, and by models (the edits in planted.jsonl)."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from lessons import read_rows
from spanscore_collector.case import Case, conversation
from spanscore_collector.rebuild.transcript import read_transcript
from spanscore_scorer.grounding.text.claims import split_statements
from spanscore_scorer.grounding.text.values import find_values
from written import Edit, Example

PLANTED = Path(__file__).with_name("planted.jsonl")

_STRING_FIELD = re.compile(r'"([\w ]+)": ?"([^"\d]{3,30})"')


def read_runs(folder: Path) -> Iterator[tuple[str, Example]]:
    """The runs that a model has read, each with its task. Turns in which it found a real slip lose their answer."""
    notes = defaultdict(list)
    for note in map(json.loads, PLANTED.read_text("utf-8").splitlines()):
        notes[note["run"]].append(note)
    for row in read_rows(folder / "training/tau2-successful-runs.jsonl.gz"):
        if own := notes.get(row["id"]):
            slipped = {note["turn"] for note in own if note["text"] is None}
            turns = read_transcript(row["id"], row["messages"]).turns
            turns = [
                structs.replace(turn, output=None) if index in slipped else turn for index, turn in enumerate(turns)
            ]
            edits = [
                Edit(note["turn"], note["start"], note["end"], note["text"])
                for note in own
                if note["turn"] not in slipped
            ]
            yield row["group"], Example(conversation(row["id"], turns), edits)


def plant(case: Case, chance: random.Random) -> Iterator[Edit]:
    """Puts another value of the same field in the place of one that an answer took from a tool."""
    alike: defaultdict[str, dict[str, None]] = defaultdict(dict)
    results = []
    for index, turn in enumerate(case.turns):
        for call in turn.tools_called or ():
            result = call.result if isinstance(call.result, str) else json.dumps(call.result)
            results.append(result)
            for key, text in _STRING_FIELD.findall(result):
                alike[key][text] = None
            for value in find_values(result):
                alike[_shape(value.text)][value.text] = None
        for statement in split_statements(turn.output or ""):
            sentence = statement.sentence
            swaps = [
                (found.span(), text, other)
                for texts in alike.values()
                for text in texts
                if len(text) > 3
                and text in sentence.text
                and (found := re.search(rf"\b{re.escape(text)}\b", sentence.text))
                for other in texts
                if other.lower() not in sentence.text.lower()
            ]
            # A lone value may be as true as the one that it replaces. Beside a figure that stays, it is not,
            # nor beside a name or id with which no result has it.
            quoted = {text for _, text, _ in swaps if not text.islower()}
            figures = [value for value in find_values(sentence.text) if len(value.text) > 3]
            swaps = [
                swap
                for swap in swaps
                if any("." in each.text and not each.start <= swap[0][0] <= each.end for each in figures)
                or any(_is_parted(results, kept, *swap[1:]) for kept in quoted)
            ]
            if statement.is_claim and swaps:
                (start, end), _, other = chance.choice(swaps)
                yield Edit(index, sentence.start + start, sentence.start + end, other)


def _is_parted(results: list[str], kept: str, replaced: str, other: str) -> bool:
    holders = [result for result in results if kept in result]
    is_its_own = kept not in replaced and replaced not in kept and any(replaced in result for result in holders)
    return is_its_own and not any(other in result for result in holders)


def _shape(text: str) -> str:
    return re.sub(r"\d+\.\d+", "amount", re.sub(r"\d(?![\d]*\.)(?<!\.\d)(?<!\.\d\d)", "0", text))
