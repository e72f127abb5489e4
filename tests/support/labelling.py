"""Stores with scored traffic, and people who label it."""

import time

from msgspec.structs import replace

from spanscore_collector.store import Selection
from spanscore_scorer.engine import score_cases
from spanscore_scorer.labelling.labels import Label, save_labels
from spanscore_scorer.labelling.queue import Pool, next_cases
from spanscore_scorer.metrics.custom import custom_metric
from spanscore_scorer.results.score_table import save_scores
from support.otlp import chat_span
from support.stores import send

POOL = Pool(metric="quality", method="local")


def trace_id(number):
    return f"{number:032x}"


def is_good(case_id):
    """What people say: four traces in five are good."""
    return int(case_id, 16) % 5 != 0


def add_traffic(store, numbers, *, verdict=is_good, age_seconds=3600, session=lambda number: None, threshold=1.0):
    start_ns = time.time_ns() - age_seconds * 10**9
    owners = {n: {"gen_ai.conversation.id": session(n)} if session(n) else {} for n in numbers}
    send(store, [chat_span(f"Question {n}?", trace=n, start_ns=start_ns + n, attributes=owners[n]) for n in numbers])
    score(store, store.cases(Selection(trace_ids=[trace_id(n) for n in numbers])), verdict, threshold)


def score(store, batches, verdict=is_good, threshold=1.0):
    metric = custom_metric(name="quality", threshold=threshold)(lambda case: verdict(case.id))
    stored = [one for batch in batches for one in batch]
    cases = [case for case, _ in stored]
    scores = [replace(s, case_digest=d) for s, (_, d) in zip(score_cases(cases, [metric]), stored, strict=True)]
    with store.write() as con:
        save_scores(con, cases, scores)


def label(store, case_ids, verdict=is_good, *, labeller="first", **fields):
    with store.write() as con:
        labels = [
            Label(case_id=id, metric="quality", passed=verdict(id), labeller=labeller, **fields) for id in case_ids
        ]
        save_labels(con, labels)


def drawn(store, count, pool=POOL, **options):
    with store.read() as con:
        return [draw.case_id for draw in next_cases(con, pool, count, **options)]


def answer_queue(store, count, verdict=is_good, pool=POOL):
    label(store, case_ids := drawn(store, count, pool), verdict, chosen="queue")
    return case_ids
