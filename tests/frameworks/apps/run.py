"""`python run.py APP` asks each of the application's scenarios about two orders, and writes down what came back."""

import asyncio
import importlib
import inspect
import json
import sys
import traceback
from contextlib import nullcontext
from contextvars import copy_context
from itertools import count
from pathlib import Path

import shop

import spanscore

_numbers = count(1)
_runner = asyncio.Runner()
_runner.get_loop()  # for the synchronous calls too, since some clients are bound to the first loop that they meet


def ask(function, kind="R"):
    order = f"{kind}-{next(_numbers)}"
    question = f"Where is my order {order}?"
    is_loop = function.__module__ in ("litellm_app", "ollama_app", "bedrock_app") or "by_hand" in function.__name__
    with spanscore.span("request") if is_loop else nullcontext():
        is_async = inspect.iscoroutinefunction(function)
        answer = _runner.run(function(question), context=copy_context()) if is_async else function(question)
    return {"order": order, "question": question, "answer": answer}


def ask_all(suffix=""):
    for name, (function, expected) in shop.SCENARIOS.items():
        for kind in "RW":
            try:
                yield {"name": name + suffix, "expected": expected, **ask(function, kind)}
            except Exception:
                yield {"name": name + suffix, "raised": traceback.format_exc()}


def main(name):
    app = importlib.import_module(name)
    asked = list(ask_all())
    if hasattr(app, "instrument"):
        app.instrument()
        asked += ask_all(" beside an instrumentor")
    from spanscore import guard

    Path("asked.json").write_text(json.dumps({"app": name, "asked": asked, "failures": guard.failures}))


if __name__ == "__main__":
    main(sys.argv[1])
