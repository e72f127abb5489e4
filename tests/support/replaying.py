"""Traffic in, goldens out, and a replayed run of them."""

import asyncio
import inspect

import pytest

import spanscore
from spanscore.replay import session
from spanscore_collector import Selection, Store
from spanscore_scorer import evaluate
from spanscore_scorer.datasets import goldens_from_traffic


@pytest.fixture(autouse=True)
def no_replay_left():
    yield
    spanscore.shutdown()
    session.uninstall()


def harvested(app, *questions, **options):
    """The goldens of what the application does on these questions."""
    spanscore.init()
    for question in questions:
        with spanscore.span("request", kind="agent", input=question):
            if inspect.iscoroutine(answer := app(question)):
                asyncio.run(answer)
    return goldens(**options)


def goldens(**options):
    spanscore.shutdown()
    return list(goldens_from_traffic(Store(None), Selection(), **options))


def replayed(app, given, **options):
    """The only attempt."""
    [attempt] = evaluate(app, given, ["loop_detection"], replay=True, **options).attempts
    return attempt
