"""`python run.py APP` asks each of the application's scenarios about some orders, and writes down what came back."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback
from contextvars import copy_context
from itertools import count
from pathlib import Path

import shop
from replays import replay_all

from spanscore import guard
from spanscore.integrations import bodies

_numbers = count(1)
_runner = asyncio.Runner()
_runner.get_loop()  # for the synchronous calls too, since some clients are bound to the first loop that they meet


def ask(function, orders):
    """An asynchronous scenario gets them all at once."""
    asked = [{"order": order, "question": f"Where is my order {order}?"} for order in orders]

    def note(entry):
        try:
            entry["answer"] = function(entry["question"])
        except Exception:
            entry["raised"] = traceback.format_exc()

    async def note_async(entry):
        try:
            entry["answer"] = await function(entry["question"])
        except Exception:
            entry["raised"] = traceback.format_exc()

    async def together():
        await asyncio.gather(*map(note_async, asked))

    if inspect.iscoroutinefunction(function):
        _runner.run(together(), context=copy_context())
    else:
        for entry in asked:
            note(entry)
    return asked


def ask_all(kinds, suffix=""):
    for name, (function, expected) in shop.SCENARIOS.items():
        for entry in ask(function, [f"{kind}-{next(_numbers)}" for kind in expected.get("kinds", kinds)]):
            yield {"name": name + suffix, "expected": expected, "open_streams": len(bodies._open), **entry}


def main(name):
    app = importlib.import_module(name)
    asked = list(ask_all("RWX"))
    replays = list(replay_all(asked, ask))
    if hasattr(app, "instrument"):
        app.instrument()
        asked += ask_all("RW", " beside an instrumentor")
    Path("asked.json").write_text(
        json.dumps({"app": name, "asked": asked, "replays": replays, "failures": guard.failures})
    )


if __name__ == "__main__":
    main(sys.argv[1])
