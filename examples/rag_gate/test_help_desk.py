"""The same check as a test suite: `pytest -n 2 && spanscore gate --min-pass-rate 0.9`."""

import pytest
from help_desk import answer

from spanscore_scorer import Faithfulness, RetrievalRecall, assert_test


@pytest.mark.goldens("goldens.jsonl")
def test_answer(golden):
    assert_test(golden, [RetrievalRecall(), Faithfulness()], app=answer)
