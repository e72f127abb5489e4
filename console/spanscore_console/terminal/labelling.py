"""Shows a case to the person who labels it, with nothing of what the metric said."""

import shutil
import textwrap
from collections.abc import Iterator

import click

from spanscore_collector.case import Case, ToolCall
from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.rows import cell_text

SHORT_CHARACTERS = 1500
WIDEST = 120


def case_text(case: Case, *, whole: bool = False) -> tuple[str, bool]:
    """The text, and whether it was shortened. All that a trace said stands behind a bar, so it cannot pose as ours."""
    width = max(20, min(shutil.get_terminal_size().columns, WIDEST) - 2)
    lines, shortened = [], False
    for heading, text in _parts(case):
        lines.append(click.style(one_line(heading, width), bold=True, fg="cyan" if text is not None else None))
        shown = (text or "") if whole else (text or "")[:SHORT_CHARACTERS]
        for line in for_terminal(shown).splitlines():
            lines += [f"│ {piece}" for piece in textwrap.wrap(line, width) or [""]]
        if left := len(text or "") - len(shown):
            lines.append(click.style(f"… {left:,} more characters", dim=True))
            shortened = True
    return "\n".join(lines), shortened


def _parts(case: Case) -> Iterator[tuple[str, str | None]]:
    for given in case.instructions:
        yield _marked("System prompt", given.cut), given.text
    for number, turn in enumerate(case.turns or (case,), 1):
        if case.turns:
            yield f"Turn {number}", None
        for given in turn.history if number == 1 else ():
            yield _marked(f"Earlier, {given.role}", given.cut), given.text
        yield _marked("Question", "input" in turn.cut), _recorded(turn.input)
        yield from _evidence(turn)
        if turn.error:
            yield "The application failed", turn.error
        yield _marked("Answer", "output" in turn.cut), _recorded(turn.output)


def _evidence(turn: Case) -> Iterator[tuple[str, str]]:
    for found in turn.retrievals or ():
        search = f' for "{found.query}"' if found.query and found.query != turn.input else ""
        if not found.chunks:
            outcome = "(failed)" if found.error else "(not recorded)" if found.chunks is None else "(nothing found)"
            yield f"Retrieval{search}", outcome
        for rank, chunk in enumerate(found.chunks or (), 1):
            yield _marked(f"Document {rank}{search}", found.cut), _recorded(chunk.text)
    for given in () if turn.retrieval_context else turn.prompts:
        yield _marked("Prompt", given.cut), given.text
    for call in turn.tools_called or ():
        yield _marked(f"Tool {call.name}", call.cut), _call_text(call)


def _call_text(call: ToolCall) -> str:
    result = None if call.result is None else cell_text(call.result)
    outcome = f"failed: {call.error_message or result or 'no message'}" if call.error else _recorded(result)
    return f"{cell_text(call.arguments) or '()'}\n→ {outcome}"


def _marked(heading: str, cut: bool) -> str:
    return f"{heading} (cut when recorded)" if cut else heading


def _recorded(text: str | None) -> str:
    return "(not recorded)" if text is None else text or "(empty)"
