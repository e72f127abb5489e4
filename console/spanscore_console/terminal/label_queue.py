"""Asks a person for verdicts, one case at a time. Each is saved at once, and the store is free while they read."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import click

from spanscore_collector.case import Case
from spanscore_collector.store import Selection, Store, literal
from spanscore_console.escaping import one_line
from spanscore_console.terminal.labelling import case_text
from spanscore_console.terminal.summary import VERDICT_STYLES
from spanscore_scorer.labelling import (
    MAX_NOTE_CHARACTERS,
    Draw,
    Label,
    Pool,
    next_cases,
    question_for,
    read_verdict,
    save_labels,
)
from spanscore_scorer.results import scores_of, verdict_of

DRAWN_AT_ONCE = 10
SHORT_FORMS = {"p": "pass", "s": "skip"}


class _Quit(Exception):
    pass


@dataclass
class LabelQueue:
    store: Store
    pool: Pool
    labeller: str
    verdicts: Counter[bool | None] = field(default_factory=Counter)

    def run(self, most: int | None, *, skipped: bool) -> None:
        try:
            for draw in self._draws(skipped):
                self._label(draw)
                if self.verdicts.total() == most:
                    break
            else:
                click.echo(f"No scored case of {one_line(self.pool.metric, 80)} is left to label.")
        except (_Quit, KeyboardInterrupt):
            click.echo()

    def _draws(self, skipped: bool) -> Iterator[Draw]:
        asked: set[str] = set()
        while True:
            with self.store.read() as con:
                draws = next_cases(con, self.pool, len(asked) + DRAWN_AT_ONCE, skipped=skipped)
            if not (new := [draw for draw in draws if draw.case_id not in asked][:DRAWN_AT_ONCE]):
                return
            asked.update(draw.case_id for draw in new)
            yield from new

    def _label(self, draw: Draw) -> None:
        if draw.conversation:
            batches = self.store.conversations(Selection(where=f"session_id = {literal(draw.case_id)}"))
        else:
            batches = self.store.cases(Selection(trace_ids=[draw.case_id]))
        found = [stored.case for batch in batches for stored in batch if stored.digest == draw.case_digest]
        if not found:  # pruned or changed since it was drawn
            return
        with self.store.read(drain=False) as con:
            scores = [score for score in scores_of(con, found) if score.metric == draw.metric]
        click.secho(f"\n── {self.verdicts.total() + 1}. {one_line(draw.case_id, 80)} ──", bold=True)
        question = question_for(draw.metric, scores[0].settings if scores else {})
        passed, note = self._ask(found[0], one_line(f"{draw.metric}: {question}", 2000))
        label = Label(
            case_id=draw.case_id,
            metric=draw.metric,
            passed=passed,
            labeller=self.labeller,
            note=note,
            chosen="queue",
            case_digest=draw.case_digest,
        )
        with self.store.write() as con:
            save_labels(con, [label])
        self.verdicts[passed] += 1
        for score in scores if passed is not None else ():  # a skipped case may come again, and must still be blind
            word, colour = VERDICT_STYLES[verdict_of(score)]
            said = f"{one_line(score.judge_model or score.method, 60)} said {click.style(word, fg=colour)}"
            click.echo(f"{'Agreed' if score.passed == passed else 'Differs'}: {said}. {one_line(score.reason, 300)}")

    def _ask(self, case: Case, question: str) -> tuple[bool | None, str | None]:
        text, shortened = case_text(case)
        click.echo(f"{text}\n\n{click.style(question, bold=True)}")
        while True:
            click.echo(f"[p]ass, [f]ail or [s]kip, then any note; {'[m]ore; ' * shortened}[q]uit: ", nl=False)
            line = sys.stdin.readline()
            word, note = [*line.split(maxsplit=1), "", ""][:2]
            word = word.lower().rstrip(",:.")
            if not line or word in ("q", "quit"):
                raise _Quit
            if word in ("m", "more"):
                click.echo_via_pager(case_text(case, whole=True)[0])
            elif word:
                try:
                    return read_verdict(SHORT_FORMS.get(word, word)), note.strip()[:MAX_NOTE_CHARACTERS] or None
                except ValueError:
                    click.echo("Start with p, f, s or q.")
