"""Continuous scoring finds what lacks a fresh score, and nothing else."""

import asyncio
from datetime import timedelta

import pytest

from spanscore_collector.store import Store
from spanscore_scorer import AnswerRelevancy, Judge, LoopDetection, TurnRelevancy, custom_metric
from spanscore_scorer.engine import plan_metrics, start_engine
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.scoring.due import Due
from spanscore_scorer.scripted import Failure, ScriptedModel
from support.stores import rows, send
from support.traffic import answer

RELEVANT = verdicts_by(lambda block, blocks: "relevant")


@pytest.fixture
def store():
    return Store(create=True)


def scored(due, metrics, model=None, **options):
    judge = model and Judge("test-judge", base_url=model.base_url)

    async def work():
        async with start_engine(metrics, judge) as engine:
            return [score async for scores in due.score(engine, **options) for score in scores]

    was_due, scores = due.exists(plan_metrics(metrics, judge)), asyncio.run(work())
    assert was_due == bool(scores)
    return scores


def test_nothing_is_scored_twice_not_even_by_a_function_that_raises(store):
    seen = []
    metric = custom_metric(name="odd")(lambda case: seen.append(case.id) or 1 / (len(seen) % 2))
    send(store, [answer(number) for number in range(1, 11)] + [answer(11, id=2, parent=1)])
    assert len(scored(Due(store), [metric], limit=4)) == 4
    assert len(scored(Due(store), [metric, LoopDetection()])) == 6 + 10
    assert scored(Due(store, retry=timedelta(0)), [metric, LoopDetection()]) == []
    assert len(seen) == len(set(seen)) == 10

    send(store, [answer(3, id=2, parent=1)])
    assert [int(score.case_id, 16) for score in scored(Due(store), [metric])] == [3]


def test_free_metrics_take_all_and_the_judge_takes_the_sample_and_the_failures(store):
    send(store, [answer(number, bad=number <= 5) for number in range(1, 101)])
    metrics = [custom_metric(name="good")(lambda case: case.output != "Bad."), AnswerRelevancy()]
    with ScriptedModel(RELEVANT) as model:
        for rate in (0.1, 0.1, 0.3):
            scored(Due(store, Sample(rate=rate, failures=float("inf"))), metrics, model)
        assert scored(Due(store, Sample(rate=0.2)), metrics, model) == []
    assert rows(store, "SELECT method, sample_rate, count(*) FROM scores GROUP BY ALL ORDER BY ALL") == [
        ("judge", 0.3, len(model.requests) - 5),
        ("judge", 1, 5),
        ("local", 1, 100),
    ]


def test_a_conversation_waits_until_it_is_idle_and_a_new_turn_makes_it_due(store):
    send(store, [answer(1, session="talk"), answer(2, session="talk")])
    at_once = Due(store, idle=timedelta(0))
    with ScriptedModel(RELEVANT) as model:
        assert scored(Due(store), [TurnRelevancy()], model) == []
        assert [score.status for score in scored(at_once, [TurnRelevancy()], model)] == ["scored"]
        assert scored(at_once, [TurnRelevancy()], model) == []
        send(store, [answer(3, session="talk")])
        assert len(scored(at_once, [TurnRelevancy()], model)) == 1


def test_a_judges_error_is_tried_again_only_after_a_pause(store):
    send(store, [answer(1)])
    replies = [lambda request: Failure(400, "flagged by moderation")]
    with ScriptedModel(lambda request: replies[-1](request)) as model:
        assert [score.status for score in scored(Due(store), [AnswerRelevancy()], model)] == ["error"]
        replies.append(RELEVANT)
        assert scored(Due(store), [AnswerRelevancy()], model) == []
        assert [score.passed for score in scored(Due(store, retry=timedelta(0)), [AnswerRelevancy()], model)] == [True]
