"""Prints scores as rows, a batch at a time."""

from collections.abc import Sequence
from operator import attrgetter

from spanscore_console.rows import RowWriter
from spanscore_console.terminal.summary import OUTCOME_STYLES
from spanscore_scorer.result import Score
from spanscore_scorer.summary import outcome

COLUMNS = [
    *("case_id", "metric", "status", "score", "passed", "reason", "span_ids", "method"),
    *("stage", "turn", "evidence_missing", "details", "judge_model", "prompt_version", "judge_cost"),
]
TABLE_COLUMNS = ["case", "metric", "result", "score", "reason"]

score_values = attrgetter(*COLUMNS)


class ScorePrinter:
    """`show` is "all", "failed" (errors too) or "none"."""

    def __init__(self, row_format: str, show: str = "all") -> None:
        self._show = show
        self._row = _table_row if row_format == "table" else score_values
        self._writer = RowWriter(TABLE_COLUMNS if row_format == "table" else COLUMNS, row_format)

    def print(self, scores: Sequence[Score]) -> None:
        if self._show == "failed":
            scores = [score for score in scores if outcome(score) in ("failed", "error")]
        if scores and self._show != "none":
            self._writer.write(list(map(self._row, scores)))


def _table_row(score: Score) -> tuple[object, ...]:
    number = "" if score.score is None else f"{score.score:.2f}"
    return score.case_id, score.metric, OUTCOME_STYLES[outcome(score)][0], number, score.reason
