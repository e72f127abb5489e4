"""Progress on stderr: a bar on a screen, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOOK_SECONDS = 15.0
LOOKS_A_LINE = 4
LONG_SECONDS = 180.0
"""With more than this left, the user gets advice."""


def time_in_words(seconds: float) -> str:
    if seconds < 55:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


@contextmanager
def progress_bar(
    label: str, total: int | None, advise: Callable[[float], str] | None = None
) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work that is done. `advise` is given the seconds left, once."""
    if not sys.stderr.isatty():
        yield _Forecast(label, total, advise, lambda line: print(line, file=sys.stderr), with_lines=True).advance
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Rows for the same screen must be printed above the bar; rows for a pipe must be left alone.
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(label, total=total)
        forecast = _Forecast(label, total, advise, lambda line: bar.console.out(line, highlight=False))

        def advance(done: int) -> None:
            bar.advance(task, done)
            forecast.advance(done)

        yield advance


class _Forecast:
    """Goes by the latest pace, since reused scores and a model's download say nothing about the rest."""

    def __init__(
        self,
        label: str,
        total: int | None,
        advise: Callable[[float], str] | None,
        say: Callable[[str], None],
        *,
        with_lines: bool = False,
    ) -> None:
        self._label, self._total, self._advise, self._say, self._with_lines = label, total, advise, say, with_lines
        self._done = self._done_at_look = self._looks = 0
        self._advanced_at = self._looked_at = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        has_stalled, self._advanced_at = now - self._advanced_at > LOOK_SECONDS, now
        if now - self._looked_at < LOOK_SECONDS or self._done == self._done_at_look or not self._total:
            return
        left = (self._total - self._done) * (now - self._looked_at) / (self._done - self._done_at_look)
        self._looked_at, self._done_at_look = now, self._done
        if self._advise and left > LONG_SECONDS and not has_stalled:
            self._say(self._advise(left))
            self._advise = None
        if self._with_lines and left > 0 and self._looks % LOOKS_A_LINE == 0:
            self._say(f"{self._label}: {self._done:,} of {self._total:,}, about {time_in_words(left)} left.")
        self._looks += 1
