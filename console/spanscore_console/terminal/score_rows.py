"""Prints scores as rows, a batch at a time."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from spanscore_console.rows import RowWriter
from spanscore_console.terminal.summary import VERDICT_STYLES
from spanscore_scorer.result import Score
from spanscore_scorer.results import verdict_of
from spanscore_scorer.sampling import Chance

COLUMNS = [
    *("case_id", "metric", "status", "score", "passed", "reason", "span_ids", "method"),
    *("stage", "turn", "evidence_missing", "details", "judge_model", "prompt_version", "judge_cost"),
]
CHANCE_COLUMNS = ["sample_rate", "inclusion_probability"]
TABLE_COLUMNS = ["case", "metric", "result", "score", "reason"]

score_values = attrgetter(*COLUMNS)


class ScorePrinter:
    """`show` is "all", "failed" (errors too) or "none"."""

    def __init__(self, row_format: str, show: str = "all") -> None:
        self._show = show
        self._as_table = row_format == "table"
        self._writer = RowWriter(TABLE_COLUMNS if self._as_table else [*COLUMNS, *CHANCE_COLUMNS], row_format)

    def print(self, scores: Sequence[Score], chances: Mapping[str, Chance] | None = None) -> None:
        """Without `chances`, by case id, every case was certain to be scored."""
        if self._show == "failed":
            scores = [score for score in scores if verdict_of(score) in ("failed", "error")]
        if not scores or self._show == "none":
            return
        if self._as_table:
            self._writer.write(list(map(_table_row, scores)))
        else:
            known = {case_id: (one.rate, one.inclusion_probability) for case_id, one in (chances or {}).items()}
            self._writer.write([score_values(score) + known.get(score.case_id, (1.0, 1.0)) for score in scores])


def _table_row(score: Score) -> tuple[object, ...]:
    number = "" if score.score is None else f"{score.score:.2f}"
    return score.case_id, score.metric, VERDICT_STYLES[verdict_of(score)][0], number, score.reason
