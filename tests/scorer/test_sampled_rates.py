"""Seeded traffic with a known pass rate, through the real head sampler, draw, store and weights."""

import runpy
from pathlib import Path

import pytest

from spanscore_scorer.sampling.design import Sample

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return runpy.run_path(str(BENCHMARKS / "sampling.py"))


def test_errors_oversampled_tenfold_after_head_sampling_give_an_unbiased_rate(benchmark, tmp_path):
    for found in benchmark["simulate"](tmp_path, [benchmark["TENFOLD"]], trials=500, traces=1200):
        assert abs(found.bias) < 3 * found.standard_error < 0.01
        assert found.coverage >= 0.93


def test_samples_of_every_kind_can_gather_in_one_store(benchmark, tmp_path):
    samples = [
        Sample(rate=0.1, failures=10, by_session=True),
        Sample(limit=2000, strata=("error",)),
        Sample(rate=0.2),
    ]
    for found in benchmark["simulate"](tmp_path, samples, trials=100, traces=1500, turns=3):
        assert abs(found.bias) < 3 * found.standard_error < 0.02
        assert found.coverage >= 0.9
