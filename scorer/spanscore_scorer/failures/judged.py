"""Asks a judge to join the causes whose reasons say the same, and to word the titles. What it decides is kept."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, convert

from spanscore_collector.case import digest
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.store import EVERYTHING
from spanscore_collector.store.tables import IN_JSON_LIST, insert_rows, json_list
from spanscore_scorer.calling.blocking import run_blocking
from spanscore_scorer.datasets.stored import Database, open_store
from spanscore_scorer.failures.causes import find_causes
from spanscore_scorer.failures.families import ID_LENGTH
from spanscore_scorer.failures.filing import filing_lock, move_cases, retitle
from spanscore_scorer.failures.records import Cause
from spanscore_scorer.judging.client import Judge, JudgeClient
from spanscore_scorer.judging.faults import BadReply, JudgeFailed
from spanscore_scorer.judging.prompts import Block, compose, object_schema
from spanscore_scorer.judging.spend import Spend

MOST_TITLES = 40
_MOST_ITEMS = 80
_EXAMPLES = 5
_LONGEST_TITLE = 160

_JOIN = """Each numbered item holds the reasons why one or more answers of an AI application were found wanting.
Put items in one group only if a single change to the application would fix them all. Sharing a topic is not enough.
Reply with JSON: {"groups": [{"ids": [the ids of two or more items]}]}. Leave out items that are like no other."""
_GROUPS = object_schema(
    {"groups": {"type": "array", "items": object_schema({"ids": {"type": "array", "items": {"type": "integer"}}})}}
)
_NAME = """The examples are failures of an AI application that have one cause. The draft is a title made by rule.
Write a better one: a plain sentence of at most 20 words, in the present tense, that says what goes wrong in them all.
Keep the names of tools and agents. Leave out people, ids and whatever is true of one example only. Add no guess at why.
Reply with JSON: {"title": "..."}."""
_TITLE = object_schema({"title": {"type": "string"}})

_EXAMPLES_OF = f"""
    SELECT failure_id, family, kind, case_id, trace_id, session_id, question, subject, reason, reply
    FROM failure_rows WHERE failure_id {IN_JSON_LIST}
    QUALIFY row_number() OVER (PARTITION BY failure_id ORDER BY mark) <= {_MOST_ITEMS} ORDER BY mark
"""


class Review(NamedTuple):
    joined: int
    """The causes and lone cases that went into another cause."""
    titled: int
    errors: list[str]
    """Questions that got no usable answer, whose causes are left as they were."""
    spend: Spend


class _Example(NamedTuple):
    family: str
    kind: str
    case_id: str
    trace_id: str | None
    session_id: str | None
    question: str
    subject: str
    reason: str
    reply: str


class _Item(NamedTuple):
    """A whole cause, or one of the assorted cases."""

    cause: Cause
    examples: Sequence[_Example]


class _Group(Struct):
    ids: list[int]


class _Groups(Struct):
    groups: list[_Group]


class _Title(Struct):
    title: str


def review_causes(db: Database, judge: Judge, selection: Selection = EVERYTHING) -> Review:
    """Joins judged failures by their reasons and thumbs-down by their comments, then titles the largest causes."""

    async def review() -> Review:
        async with judge.connect() as client:
            reviewer = _Reviewer(open_store(db), selection, client)
            return Review(await reviewer.join(), await reviewer.name(), reviewer.errors, client.spend)

    return run_blocking(review())


class _Reviewer:
    def __init__(self, store: Store, selection: Selection, client: JudgeClient) -> None:
        self._store, self._selection, self._client = store, selection, client
        self.errors: list[str] = []

    def _read(self) -> list[_Item]:
        causes, examples = find_causes(self._store, self._selection), defaultdict(list)
        with self._store.read(drain=False) as con:
            for cause, *example in con.execute(_EXAMPLES_OF, [json_list([one.id for one in causes])]).fetchall():
                examples[cause].append(_Example(*example))
        return [_Item(cause, examples[cause.id]) for cause in causes if examples[cause.id]]

    async def join(self) -> int:
        families = defaultdict(list)
        for cause, examples in sorted(self._read(), key=lambda item: item.cause.assorted):
            worded = [one for one in examples if one.kind in ("judged", "thumbs_down") and one.subject]
            for some in [[one] for one in worded] if cause.assorted else filter(None, [worded[:_EXAMPLES]]):
                families[some[0].family].append(_Item(cause, some))
        asked = [self._ask_groups(items[:_MOST_ITEMS]) for items in families.values() if len(items) > 1]
        groups = [items for found in await asyncio.gather(*asked) for items in found]
        if groups:
            self._merge(groups)
        return sum(len(items) - (not items[0].cause.assorted) for items in groups)

    async def _ask_groups(self, items: list[_Item]) -> list[list[_Item]]:
        def read(reply: Any) -> list[list[_Item]]:
            groups = [sorted(set(group.ids)) for group in convert(reply, _Groups).groups]
            numbers = [number for group in groups for number in group]
            if len(set(numbers)) < len(numbers) or not all(1 <= number <= len(items) for number in numbers):
                raise BadReply("each id must be that of an item, and be in one group at most")
            return [[items[number - 1] for number in group] for group in groups if len(group) > 1]

        texts = ("\n".join(dict.fromkeys(one.subject for one in item.examples)) for item in items)
        blocks = [Block("item", text, id=number) for number, text in enumerate(texts, 1)]
        try:
            return await self._client.consult().ask(compose(_JOIN, blocks, _GROUPS, reply_tokens=4 * len(items)), read)
        except JudgeFailed as error:
            self.errors.append(str(error))
            return []

    def _merge(self, groups: list[list[_Item]]) -> None:
        """The largest cause of each group takes the rest."""
        with filing_lock(self._store), self._store.write(drain=False) as con:
            for items in groups:
                cause, (first, *_) = items[0]
                target = digest((first.family + first.case_id).encode())[:ID_LENGTH] if cause.assorted else cause.id
                moved = [(one.examples[0].case_id, one.cause.id) for one in items if one.cause.assorted]
                whole = json_list([one.cause.id for one in items if not one.cause.assorted and one.cause.id != target])
                query = f"SELECT case_id, failure_id FROM failure_rows WHERE failure_id {IN_JSON_LIST}"
                moved += con.execute(query, [whole]).fetchall()
                move_cases(con, [(case_id, was, target) for case_id, was in moved])
                con.execute("UPDATE failure_rows SET by_judge = true WHERE failure_id = ?", [target])
                con.execute("DELETE FROM cause_titles WHERE failure_id = ?", [target])
            retitle(con)

    async def name(self) -> int:
        largest = [item for item in self._read() if not item.cause.assorted][:MOST_TITLES]
        with self._store.read(drain=False) as con:
            named = con.execute("SELECT failure_id FROM cause_titles WHERE by_judge").fetchall()
        asked = [self._ask_title(item) for item in largest if (item.cause.id,) not in named]
        if rows := [row for row in await asyncio.gather(*asked) if row]:
            with filing_lock(self._store), self._store.write(drain=False) as con:
                ids = json_list([row[0] for row in rows])
                con.execute(f"DELETE FROM cause_titles WHERE failure_id {IN_JSON_LIST}", [ids])
                insert_rows(con, "cause_titles", rows)
                retitle(con)
        return len(rows)

    async def _ask_title(self, item: _Item) -> tuple[str, str, bool, str | None, str | None] | None:
        blocks = [Block("draft", item.cause.title)]
        for one in item.examples[:_EXAMPLES]:
            parts = {"Question": one.question, "Fault": one.reason, "Detail": one.subject, "Reply": one.reply}
            blocks.append(Block("example", "\n".join(f"{name}: {text}" for name, text in parts.items() if text)))
        try:
            title = await self._client.consult().ask(compose(_NAME, blocks, _TITLE, reply_tokens=40), _read_title)
        except JudgeFailed as error:
            self.errors.append(str(error))
            return None
        return item.cause.id, title, True, item.examples[0].trace_id, item.examples[0].session_id


def _read_title(reply: Any) -> str:
    title = " ".join(convert(reply, _Title).title.split()).rstrip(".")
    if not 0 < len(title) <= _LONGEST_TITLE:
        raise BadReply(f"the title must have from 1 to {_LONGEST_TITLE} characters")
    return title
