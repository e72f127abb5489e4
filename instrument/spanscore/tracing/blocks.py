"""`with span(...)`, for work that is not a function."""

from collections.abc import Iterator
from contextlib import contextmanager

from spanscore import conventions, guard, settings
from spanscore.tracing import interception
from spanscore.tracing.kinds import LAYOUTS, Layout, describe
from spanscore.tracing.spans import Span, start_span


class Block:
    """The span of a `with spanscore.span(...)` block. When tracing is off its methods do nothing."""

    def __init__(self, span: Span | None, layout: Layout) -> None:
        self._span = span
        self._layout = layout

    @guard.guarded
    def set_output(self, result: object) -> None:
        """What a decorated function of this kind would have returned."""
        if self._span:
            self._layout.write_output(self._span, result)

    def set_usage(self, *, input_tokens: int | None = None, output_tokens: int | None = None) -> None:
        """The token counts of a model call."""
        if self._span:
            self._span.set(conventions.INPUT_TOKENS, input_tokens)
            self._span.set(conventions.OUTPUT_TOKENS, output_tokens)


@contextmanager
def span(name: str, *, kind: conventions.Kind = "step", input: object = None) -> Iterator[Block]:
    """Traces a block. `input` is a dict of arguments by name, or any single value."""
    settings.check_choice("A span's kind", kind, LAYOUTS)
    if interception.active and kind in interception.KINDS:
        interception.active.forbid(str(name), "is a `with` block, which cannot be answered from a record")
    layout = LAYOUTS[kind]
    started = start_span(*describe(kind, str(name)), kind=layout.span_kind)
    if started is None:
        yield Block(None, layout)
        return
    if input is not None:
        with guard.Guard("capturing arguments"):
            layout.write_input(started, input if isinstance(input, dict) else {"input": input})
    with started.running():
        yield Block(started, layout)
    started.end()
