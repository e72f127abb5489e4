"""A permutation test of paired differences, corrected for several metrics by the largest statistic."""

from collections.abc import Sequence

_DRAWS = 4096
_MOST_ENUMERATED = 12


def drop_p_values(differences: Sequence[Sequence[float]]) -> list[float]:
    """One-sided mid-p values for "this metric fell", from a row for each golden with a column for each metric.

    If nothing changed, a golden's two runs could as well be swapped, which flips the signs of its row. Flipping whole
    rows keeps the metrics' correlation, so one that merely echoes another, or never moves, costs no power (Westfall
    and Young).
    """
    import numpy as np

    table = np.array(differences, dtype=float)
    table = table[table.any(axis=1)]
    spread = np.linalg.norm(table, axis=0)
    moved = spread > 0
    p_values = np.ones(len(spread))
    if moved.any():
        scaled = table[:, moved] / spread[moved]
        if len(scaled) <= _MOST_ENUMERATED:
            signs = (np.arange(2 ** len(scaled))[:, None] >> np.arange(len(scaled)) & 1) * 2 - 1
            totals = signs @ scaled
        else:
            # Equal rows are flipped in one draw. The fixed seed gives the same data the same verdict.
            rows, counts = np.unique(scaled, axis=0, return_counts=True)
            generator = np.random.default_rng(0)
            totals = np.zeros((_DRAWS, scaled.shape[1]))
            for row, count in zip(rows, counts, strict=True):
                totals += np.outer(2 * generator.binomial(count, 0.5, _DRAWS) - count, row)
        gaps = np.round(totals.min(axis=1)[:, None] - scaled.sum(axis=0), 9)
        p_values[moved] = (gaps < 0).mean(axis=0) + (gaps == 0).mean(axis=0) / 2
    return [float(p_value) for p_value in p_values]
