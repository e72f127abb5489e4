"""Rows with named columns, as a DataFrame and as a table in a notebook."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from spanscore.errors import SpanscoreError

if TYPE_CHECKING:
    import pandas

MOST_ROWS = 50
LONGEST_CELL = 300


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]

    def to_pandas(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError as error:
            raise SpanscoreError("to_pandas needs pandas: pip install pandas") from error
        return pandas.DataFrame(list(self.rows), columns=list(self.columns))

    def to_html(self, caption: str = "") -> str:
        """Only the first rows, and nothing if there are none."""
        if not self.rows:
            return ""
        head = "".join(f"<th>{_text(name)}</th>" for name in self.columns)
        body = "".join(
            f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in self.rows[:MOST_ROWS]
        )
        more = len(self.rows) - MOST_ROWS
        # Without these classes a notebook would typeset whatever stands between two dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            + f"<caption>{_text(caption)}</caption>" * bool(caption)
            + f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
            + f"<p>and {more:,} more; to_pandas() has them all</p>" * (more > 0)
        )


def _text(cell: object) -> str:
    text = "" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else str(cell)
    return escape(text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…")
