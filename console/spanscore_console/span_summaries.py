"""What each span did, in a few words, for the terminal's tree and the page's waterfall."""

from collections import defaultdict

from spanscore_collector.case import Case
from spanscore_console.rows import cell_text
from spanscore_scorer.wording import counted


def span_summaries(case: Case) -> dict[str | None, str]:
    """By span id."""
    parts: defaultdict[str | None, list[str]] = defaultdict(list)
    for call in case.model_calls:
        if call.input_tokens is not None:
            parts[call.span_id].append(f"{call.input_tokens:,} → {call.output_tokens or 0:,} tokens")
    for retrieval in case.retrievals or ():
        if retrieval.chunks is not None:
            parts[retrieval.span_id].append(counted(len(retrieval.chunks), "document"))
    for tool in case.tools_called or ():
        name = tool.name if tool.start_ns is None else ""  # the span is that of the model call which asked for it
        result = f"failed: {tool.error_message or cell_text(tool.result)}" if tool.error else cell_text(tool.result)
        parts[tool.span_id].append(f"{name}{cell_text(tool.arguments)} → {result}".removesuffix(" → "))
    return {span_id: "; ".join(said) for span_id, said in parts.items()}
