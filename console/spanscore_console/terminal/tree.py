"""One trace as a tree, with each failure under the span that it blames."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator

import click

from spanscore_collector.records import STATUS_ERROR
from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.formats import duration
from spanscore_console.span_summaries import span_summaries
from spanscore_console.terminal.summary import VERDICT_STYLES
from spanscore_scorer.browse import Node, TraceView
from spanscore_scorer.result import Score
from spanscore_scorer.results import first_failed_score, stage_name, verdict_of

DEEPEST_INDENT = 20
MAX_TEXT_CHARS = 1000
FAILURE_MARK = click.style("✗", fg="red", bold=True)


def print_trace(view: TraceView) -> None:
    click.echo("\n".join(_lines(view, shutil.get_terminal_size((120, 24)).columns)))


def _lines(view: TraceView, width: int) -> Iterator[str]:
    case = view.case
    yield click.style(f"Trace {view.trace_id}", bold=True) + ("" if not case or case.finished else " (unfinished)")
    if case:
        for label, text in [("Session", case.session_id), ("Input", case.input), ("Output", case.output)]:
            if text is not None:
                yield _wrapped(f"{label + ':':<9}", one_line(text, MAX_TEXT_CHARS), width)
    yield ""
    yield from _tree(view, width)
    yield ""
    yield from _scores(view, width)


def _tree(view: TraceView, width: int) -> Iterator[str]:
    details = span_summaries(view.case) if view.case else {}
    blamed: defaultdict[str, list[str]] = defaultdict(list)
    for score in view.scores:
        for span_id in score.span_ids if score.passed is False else ():
            blamed[span_id].append(score.metric)
    rails: list[str] = []
    for node in view.nodes:
        del rails[max(node.depth - 1, 0) :]
        branch = "".join(rails[:DEEPEST_INDENT]) + (("└─ " if node.is_last else "├─ ") if node.depth else "")
        if node.depth:
            rails.append("   " if node.is_last else "│  ")
        span_id = node.span.span_id
        yield branch + _span_line(node, details.get(span_id), blamed[span_id], width - len(branch))


def _span_line(node: Node, detail: str | None, metrics: list[str], width: int) -> str:
    span = node.span
    failed = span.status_code == STATUS_ERROR
    name, facts = one_line(span.name, 60), f" {span.kind}, {duration((span.end_ns - span.start_ns) / 1e6)}"
    blame = one_line(", ".join(metrics), 80)
    detail = detail or (f"failed: {span.status_message}".removesuffix(": ") if failed else "")
    room = max(width - len(name) - len(facts) - len(blame) - 6, 30)
    parts = [click.style(name, bold=True) + click.style(facts, dim=True)]
    parts += [click.style(one_line(detail, room), fg="yellow" if failed else None)] if detail else []
    parts += [f"{FAILURE_MARK} {click.style(blame, fg='red')}"] if metrics else []
    return "  ".join(parts)


def _scores(view: TraceView, width: int) -> Iterator[str]:
    if view.set_aside:
        yield f"This trace is set aside: {one_line(view.set_aside, MAX_TEXT_CHARS)}. Its spans are kept."
    elif view.case is None:
        yield "This trace holds no LLM work, so it is not a case."
    elif not view.scores and not view.stale:
        yield "Not scored yet: run `spanscore score`."
    labels = [_label(score) for score in view.scores]
    for score, label in zip(view.scores, labels, strict=True):
        word, colour = VERDICT_STYLES[verdict_of(score)]
        head = f"{word:<5} {label:<{max(map(len, labels))}}  {'' if score.score is None else f'{score.score:.2f}':>4}  "
        line = _wrapped(head, one_line(score.reason, MAX_TEXT_CHARS), width)
        yield click.style(word, fg=colour, bold=True) + line[len(word) :]
    if view.stale:
        yield f"Stale, as the trace has changed since: {', '.join(map(_label, view.stale))}. Run `spanscore score`."
    if (fault := first_failed_score(view.scores)) and fault.stage:
        span = f" (span {fault.span_ids[0]})" if fault.span_ids else ""
        yield f"\nFirst faulty stage: {click.style(stage_name(fault.stage), bold=True)}{for_terminal(span)}"


def _label(score: Score) -> str:
    return f"{one_line(score.metric, 40)} ({score.method})"


def _wrapped(head: str, text: str, width: int) -> str:
    width = max(width, len(head) + 30)
    return textwrap.fill(text, width, initial_indent=head, subsequent_indent=" " * len(head)) or head
