"""Users' feedback as a table, as a rate, and as what the metrics should foresee."""

import random

import pytest
from scipy.stats import mannwhitneyu

import spanscore
from spanscore.inbox import write_request
from spanscore.recording import record
from spanscore_scorer import Case, LocalMetric, Store, scored
from spanscore_scorer.sampling.design import Sample
from spanscore_scorer.sampling.draw import draw_cases
from support.failing import score, visit
from support.stores import rows, send
from support.traffic import json_rows


class AsNoted(LocalMetric):
    def measure(self, case):
        return scored(case.metadata[self.name], passed=case.metadata[self.name] >= 0.5, reason="As noted.")


def test_feedback_is_a_table_and_nested_metadata_stays_json(cli):
    @spanscore.agent
    def answer(question, stars):
        spanscore.annotate(metadata={"flags": {"rerank": stars > 2}})
        spanscore.feedback(stars, name="stars")
        spanscore.feedback("👎" if stars < 2 else True, comment="Slow." if stars < 2 else None)
        return "Soon."

    with record() as recording:
        for stars in (1, 3, 5):
            answer("When?", stars)
    write_request((store := Store(create=True)).inbox, recording.request())
    assert rows(store, "SELECT name, score, positive, comment FROM feedback ORDER BY name, start_time") == [
        *(("stars", 0, False, None), ("stars", 0.5, None, None), ("stars", 1, True, None)),
        *(("user", 0, False, "Slow."), ("user", 1, True, None), ("user", 1, True, None)),
    ]
    assert rows(store, "SELECT count(*) FROM traces WHERE metadata->>'$.flags.rerank' = 'true'") == [(2,)]
    by_flag = cli("trends", "--by", "metadata.flags.rerank", "--metric", "feedback:user", "--format", "jsonl")
    assert {row["metadata.flags.rerank"]: row["pass_rate"] for row in json_rows(by_flag)} == {"false": 0, "true": 1}


def test_cases_from_a_file_are_stratified_by_nested_metadata():
    cases = [Case(id=str(n), metadata={"flags": {"rerank": n < 3}}) for n in range(200)]
    assert {"0", "1", "2"} <= draw_cases(cases, Sample(limit=20, strata=("metadata.flags.rerank",))).keys()


def test_a_metric_that_foresees_a_thumbs_down_is_told_from_one_that_does_not(cli):
    chance, store = random.Random(1), Store(create=True)
    assert "No matching trace has a thumbs-up or -down" in cli("feedback").stderr
    noted = [(round(chance.random(), 1), round(chance.random(), 1)) for _ in range(150)]
    liked = [telling + chance.gauss(0, 0.2) > 0.35 for telling, _ in noted]
    made = (visit(n + 1, feedback=liked[n], telling=one, idle=other) for n, (one, other) in enumerate(noted))
    send(store, [span for spans in made for span in spans])
    assert "Run `spanscore score` first" in cli("feedback").stderr
    for name in ("idle", "telling"):
        score(store, AsNoted(name=name))

    telling, idle = json_rows(cli("feedback", "--format", "jsonl"))
    up, down = ([one for (one, _), like in zip(noted, liked, strict=True) if like is side] for side in (True, False))
    assert telling["auroc"] == pytest.approx(mannwhitneyu(up, down).statistic / (len(up) * len(down)))
    assert telling["caught"] == pytest.approx(sum(one < 0.5 for one in down) / len(down))
    assert telling["auroc_low"] > 0.75 and idle["auroc_low"] < 0.5 < idle["auroc_high"]
    assert f"{len(up)} up and {len(down)} down" in cli("feedback").stdout
    [rate] = [
        row for row in json_rows(cli("trends", "--by", "version", "--format", "jsonl")) if row["method"] == "user"
    ]
    assert (rate["metric"], rate["passed"], rate["failed"]) == ("feedback:user", len(up), len(down))
