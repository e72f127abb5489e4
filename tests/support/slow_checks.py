"""A metric that behaves as one with a trained model does. Files in the current folder direct it."""

import threading
import time
from pathlib import Path
from typing import ClassVar

from spanscore_scorer import LocalMetric, not_applicable, scored
from spanscore_scorer.result import provisional


class Slow(LocalMetric):
    local_model: ClassVar[str] = "weights-1"
    name: str = "slow"
    seconds: float = 0

    def measure(self, case):
        with Path("measured").open("a") as log:
            print(case.id, threading.get_ident(), file=log)
        if Path("no-model").exists():
            return provisional(not_applicable("The model is missing.", evidence_missing=True))
        while Path("hold-after").exists() and len(measured()) > int(Path("hold-after").read_text() or 0):
            time.sleep(0.01)
        time.sleep(self.seconds)
        return scored(1, passed=case.output != "Bad.", reason="", stage="generation")


def measured():
    """The case and the thread of each measurement."""
    log = Path("measured")
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []
