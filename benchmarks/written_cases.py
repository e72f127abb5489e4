"""The model-written examples in training/written, for benchmarks whose public data is not at hand."""

import sys
from pathlib import Path

from spanscore_collector.case import Case

sys.path.append(str(Path(__file__).resolve().parents[1] / "training"))
from written import read_examples


def written_cases() -> list[Case]:
    """Single answers and whole conversations, all written to be right."""
    return [example.case for example in read_examples()]
