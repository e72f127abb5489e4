"""What the checker is trained on, in what shares, and what is kept back to choose and to test by."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import structs

from lessons import Lesson, from_example, from_row, part_of, read_rows
from real_runs import plant, read_runs
from spanscore_collector.case import Chunk, Retrieval
from spanscore_scorer.grounding.text.sentences import split_sentences
from written import Edit, Example, read_examples

KEPT_BACK = ("assorted", "unseen")
"""Writers whose examples choose the threshold, and are never trained on."""

MEASURED = ("ragtruth-qa", "ragtruth-summary", "ragtruth-data2txt", "begin", "wice")
SHARES = {
    "answers": 26,
    "terse answers": 17,
    "plain answers": 3,
    "conversations": 5,
    "real runs": 24,
    "ragtruth-qa": 4.5,
    "ragtruth-summary": 5.5,
    "ragtruth-data2txt": 6.5,
    "begin": 1.6,
    "wice": 3,
    "factcg": 2,
    "defacto": 2,
    "summedits": 2,
    "tofueval": 0.5,
    "quintd": 0.4,
    "tabfact": 0.4,
}
"""Of the tokens."""

EXCESS = {
    "real runs": 0.8,
    "conversations": 0.5,
    "wice": 1.0,
    "ragtruth-qa": -1.5,
    "ragtruth-summary": -1.4,
    "ragtruth-data2txt": -0.8,
    "begin": -1.9,
    "defacto": -0.7,
    "summedits": -0.7,
    "tofueval": -0.7,
}
"""In log-odds, how much commoner errors are in a source's lessons than the one threshold should expect of its like."""

Batch = list[Lesson]
"""Lessons that differ little, and so are best learned from in one step."""


def run_part(task: str) -> str:
    return "choose" if part_of(task) == "choose" else "train"


def public_rows(folder: Path, name: str, part: str) -> list[dict[str, Any]]:
    if name in MEASURED:
        return [row for row in read_rows(folder / f"faithfulness-{name}.jsonl") if part_of(row["group"]) == part]
    rows = read_rows(folder / f"training/{name}.jsonl.gz")
    return [
        row
        for row in rows
        if row["lang"] == "en" and sum(map(len, row["retrieval_context"])) < (2000 if name != "tofueval" else 9000)
    ]


def streams(folder: Path, chance: random.Random) -> dict[str, Iterator[Batch]]:
    """An endless supply from each source."""
    written = [each for each in read_examples() if not each.case.id.startswith(KEPT_BACK)]
    runs = [example for task, example in read_runs(folder) if run_part(task) == "train"]
    for example in runs:
        by_code = list(plant(example.case, chance))
        example.edits += chance.sample(by_code, min(len(by_code), 5))
    answers = [each for each in written if len(each.case.turns) < 3]
    return {
        "answers": _pairs([each for each in answers if not each.case.id.startswith(("terse", "plain"))], chance),
        "plain answers": _pairs([each for each in answers if each.case.id.startswith("plain")], chance),
        "terse answers": _pairs([each for each in answers if each.case.id.startswith("terse")], chance),
        "conversations": _turns([each for each in written if len(each.case.turns) >= 3], chance),
        "real runs": _turns(runs, chance),
    } | {name: _rows(public_rows(folder, name, "train"), chance) for name in list(SHARES)[5:]}


def _shuffled(items: Sequence[Any], chance: random.Random) -> Iterator[Any]:
    for _ in count():
        yield from chance.sample(items, len(items))


def _two_hands(example: Example, chance: random.Random) -> tuple[list[Edit], list[Edit]]:
    """Two sets of edits. No sentence is edited twice, so that each wrong one is right in the other set."""
    turns = example.case.turns or (example.case,)
    by_sentence = defaultdict(list)
    for edit in example.edits:
        starts = [sentence.start for sentence in split_sentences(turns[edit.turn].output or "")]
        is_new_sentence = edit.start == edit.end and edit.text.rstrip().endswith((".", "!"))
        by_sentence[edit.turn, sum(start <= edit.start for start in starts), is_new_sentence].append(edit)
    hands: tuple[list[Edit], list[Edit]] = ([], [])
    for rivals in by_sentence.values():
        edit, hand = chance.choice(rivals), chance.choice(hands)
        if not any(other.turn == edit.turn and other.start < edit.end and edit.start < other.end for other in hand):
            hand.append(edit)
    return hands


def _pairs(examples: Sequence[Example], chance: random.Random) -> Iterator[Batch]:
    documents = [chunk for example in examples for chunk in example.case.chunks]
    for example in _shuffled(examples, chance):
        if example.case.chunks and not example.case.turns and chance.random() < 0.15:
            example = _with_unrelated(example, chance.choice(documents), chance)
        yield [lesson for hand in _two_hands(example, chance) for lesson in from_example(example, hand)]


def _with_unrelated(example: Example, document: Chunk, chance: random.Random) -> Example:
    chunks = example.case.chunks
    chunks.insert(chance.randint(0, len(chunks)), document)
    return Example(structs.replace(example.case, retrievals=(Retrieval(tuple(chunks)),)), example.edits)


def _turns(examples: Sequence[Example], chance: random.Random) -> Iterator[Batch]:
    """A few readings of a conversation at a time, most of them with an error."""
    for example in _shuffled(examples, chance):
        lessons = [lesson for hand in _two_hands(example, chance) for lesson in from_example(example, hand)]
        worth = [0.1 + sum(bool(label.wrong) + 0.1 for label in lesson.labels) for lesson in lessons]
        turns = {lesson.turn for lesson in chance.choices(lessons, worth, k=1)} if lessons else ()
        own = [lesson for lesson in lessons if lesson.turn in turns]
        yield chance.sample(own, min(len(own), 2))


def _rows(rows: Sequence[dict[str, Any]], chance: random.Random) -> Iterator[Batch]:
    """Right and wrong answers about the same text, side by side where there are both."""
    by_group = defaultdict(list)
    for row in _one_pass(rows, chance):
        by_group[row["group"]].append(row)
    pairs = [alike[start : start + 2] for alike in by_group.values() for start in range(0, len(alike), 2)]
    for pair in _shuffled(pairs, chance):
        batch = []
        for lessons in map(from_row, pair):
            if any(label.wrong for lesson in lessons for label in lesson.labels):
                lessons = [each for each in lessons if any(label.wrong for label in each.labels)]
            if lessons and (len(lessons) == 1 or lessons[0].labels[0].wrong is not None):
                batch.append(chance.choice(lessons))
        yield batch


def _one_pass(rows: Sequence[dict[str, Any]], chance: random.Random) -> Iterator[dict[str, Any]]:
    """Within a group, right and wrong rows take turns."""
    seen: defaultdict[tuple[object, bool], int] = defaultdict(int)
    ranked = []
    for row in chance.sample(rows, len(rows)):
        seen[row["group"], row["faithful"]] += 1
        ranked.append((seen[row["group"], row["faithful"]], row))
    return (row for rank, row in sorted(ranked, key=lambda pair: pair[0]) if rank <= 6)
