"""`evaluate` on 1,000 goldens against an application that takes 100 ms, 50 at once. The floor is 2 s."""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import spanscore
from peers import report
from spanscore_scorer import Faithfulness, Golden, ToolCorrectness, evaluate

LATENCY, CONCURRENCY = 0.1, 50


@spanscore.tool
def lookup_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped"}


def answer(question: str) -> str:
    return "Order {order_id} has {status}.".format(**lookup_order(question.split()[-1]))


@spanscore.agent
def blocking(question: str) -> str:
    time.sleep(LATENCY)
    return answer(question)


@spanscore.agent
async def asynchronous(question: str) -> str:
    await asyncio.sleep(LATENCY)
    return answer(question)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goldens", type=int, default=1000)
    count = parser.parse_args().goldens
    goldens = [Golden(input=f"Where is order {10_000 + n}", expected_tools=["lookup_order"]) for n in range(count)]
    for app in (blocking, asynchronous):  # the first also pays for the imports that evaluate puts off
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            metrics = [Faithfulness(), ToolCorrectness()]
            run = evaluate(app, goldens, metrics, concurrency=CONCURRENCY, db=Path(folder, "new.duckdb"))
            seconds = time.perf_counter() - started
        run.assert_pass_rate(1)
        floor = count * LATENCY / CONCURRENCY
        report(f"{app.__name__} application, new database: {seconds:.2f} s", seconds / floor, "x floor", at_most=1.5)


if __name__ == "__main__":
    main()
