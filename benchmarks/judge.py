"""Judged metrics against a mock that takes 200 ms, beside ragas (time) and DeepEval (prompt size).

The peers' runs are the harness's, on cases of the same sizes.
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from peers import add_peers_option, peer_python, report, run_harness
from spanscore_collector.case import Case, Chunk, Retrieval
from spanscore_scorer.engine import score_cases
from spanscore_scorer.judging.client import Judge
from spanscore_scorer.judging.prompts import Block
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.metrics.answers.answer_relevancy import AnswerRelevancy
from spanscore_scorer.metrics.answers.faithfulness import Faithfulness
from stand_ins import counts_at, serve, started, text

LATENCY = 0.2


def approve(block: Block, blocks: list[Block]) -> dict[str, str]:
    why = "The sentence is supported by the context and addresses the question."
    if block.tag != "claim":
        return {"why": why, "verdict": "relevant"}
    document = next(other.text for other in blocks if "retrieval" in other.attributes)
    return {"why": why, "quote": " ".join(document.split()[:12]), "verdict": "supported"}


def serve_mock() -> None:
    reply, counts, lock = verdicts_by(approve), Counter[str](), threading.Lock()

    def post(body: bytes) -> bytes:
        request = json.loads(body)
        content = reply(request)
        metric = "faithfulness" if '"supported"' in content else "relevancy"
        chars = sum(len(message["content"]) for message in request["messages"])
        with lock:
            counts.update({f"{metric}_calls": 1, f"{metric}_chars": chars})
        time.sleep(LATENCY)
        choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        return json.dumps({"choices": [choice]}).encode()

    def stats() -> dict[str, int]:
        seen = dict(counts)
        counts.clear()
        return seen

    serve(post, stats, "application/json")


def measure(count: int, concurrency: int) -> dict[str, Any]:
    rng = random.Random(3)
    cases = [
        Case(
            id=str(number),
            input=text(rng, 60),
            output=text(rng, 300),
            retrievals=(Retrieval(tuple(Chunk(text(rng, 500)) for _ in range(3))),),
        )
        for number in range(count + 1)
    ]
    metrics = [Faithfulness(), AnswerRelevancy()]
    with started(__file__, "--mock") as url, tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "verdicts")
        judge = Judge("gpt-4o-mini", base_url=f"{url}/v1", api_key="bench", concurrency=concurrency, cache=cache)
        score_cases([cases.pop()], metrics, judge=judge)  # the peers get the same warm-up
        counts_at(url)
        cpu, wall = time.process_time(), time.perf_counter()
        scores = score_cases(cases, metrics, judge=judge)
        figures = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, **counts_at(url)}
        wall = time.perf_counter()
        score_cases(cases, metrics, judge=judge)
        figures |= {"rerun_wall": time.perf_counter() - wall, "rerun_calls": sum(counts_at(url).values())}
    if unjudged := [score for score in scores if not score.passed]:
        sys.exit(f"{len(unjudged)} results were skipped or wrong, such as: {unjudged[0].reason}")
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=32)
    add_peers_option(parser)
    parser.add_argument("--mock", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.mock:
        serve_mock()
    ours = measure(args.cases, args.concurrency)
    chars = ours["faithfulness_chars"] / args.cases
    report(f"spanscore: {args.cases} cases x 2 metrics, {args.concurrency} at once", ours["wall"], "s")
    report("spanscore: CPU for each case", 1000 * ours["cpu"] / args.cases, "ms")
    report("spanscore: calls for each case", (ours["faithfulness_calls"] + ours["relevancy_calls"]) / args.cases)
    report("spanscore: the same again, from the verdict cache", ours["rerun_wall"], "s")
    report("spanscore: calls in that rerun", ours["rerun_calls"], at_most=0)
    report("spanscore: faithfulness prompt for each case", chars, "chars")
    if not args.peers:
        return
    # The fastest way to run ragas: its `evaluate` takes many times as long.
    ragas = run_harness(peer_python("ragas"), "score_judge.py", "ragas.collections", args.concurrency, args.cases)
    report("ragas: the same cases and metrics", ragas["wall_s"], "s")
    report("time, as a share of ragas's", ours["wall"] / ragas["wall_s"], "x", at_most=0.3)
    deepeval = run_harness(peer_python("deepeval"), "score_judge.py", "deepeval", args.concurrency, min(args.cases, 20))
    report("deepeval: faithfulness prompts for each case", deepeval["faithfulness_prompt_chars"], "chars")
    report("prompt size, as a share of DeepEval's", chars / deepeval["faithfulness_prompt_chars"], "x", at_most=0.5)


if __name__ == "__main__":
    main()
