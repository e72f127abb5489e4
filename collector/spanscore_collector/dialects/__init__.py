"""Reads a span, in whichever dialect it is written, as a `Step`. A new dialect is one module and one line here."""

from collections.abc import Sequence
from functools import lru_cache

from spanscore import conventions
from spanscore_collector.dialects import lookalike
from spanscore_collector.dialects.any_agent import AnyAgent
from spanscore_collector.dialects.claude_code import SPAN_PREFIX, ClaudeCode
from spanscore_collector.dialects.context import context_attributes
from spanscore_collector.dialects.crewai import CrewAI
from spanscore_collector.dialects.gemini_cli import GeminiCLI
from spanscore_collector.dialects.genai import DETAILS_EVENT, GenAI
from spanscore_collector.dialects.generic import Generic
from spanscore_collector.dialects.google_adk import GoogleADK
from spanscore_collector.dialects.langfuse import Langfuse
from spanscore_collector.dialects.langsmith import LangSmith
from spanscore_collector.dialects.logfire import Logfire
from spanscore_collector.dialects.mapping import Mapping
from spanscore_collector.dialects.microsoft import Microsoft
from spanscore_collector.dialects.mlflow import MLflow
from spanscore_collector.dialects.openinference import OpenInference
from spanscore_collector.dialects.openlit import OpenLIT
from spanscore_collector.dialects.openllmetry import OpenLLMetry
from spanscore_collector.dialects.own import Own
from spanscore_collector.dialects.pydantic_ai import PydanticAI
from spanscore_collector.dialects.spring_ai import SpringAI
from spanscore_collector.dialects.step import Layout, Step
from spanscore_collector.dialects.strands import Strands
from spanscore_collector.dialects.vercel import Vercel
from spanscore_collector.records import Attributes, Log, Span

# In order of precedence: most vendors also write GenAI attributes, some of them loosely.
DIALECTS: tuple[type[Step], ...] = (
    Own,
    CrewAI,
    OpenInference,
    LangSmith,
    MLflow,
    Langfuse,
    Vercel,
    PydanticAI,
    Strands,
    GoogleADK,
    Microsoft,
    ClaudeCode,
    GeminiCLI,
    SpringAI,
    AnyAgent,
    OpenLIT,
    OpenLLMetry,
    Logfire,
    GenAI,
)

_METADATA_PREFIXES = tuple(prefix for dialect in DIALECTS for prefix in dialect.metadata_prefixes)
_CONTENT_EVENTS = (DETAILS_EVENT, "gen_ai.content.prompt", "gen_ai.content.completion")
MAX_CACHED_NAMES = 400


def read_span(span: Span, logs: Sequence[Log], mapping: Mapping | None) -> Step:
    attributes = span.attributes
    if logs or span.events:
        attributes = _with_details(span, logs)
    if mapping is not None:
        attributes = mapping.renamed(attributes)
    names = tuple(attributes)
    producer = SPAN_PREFIX if span.name.startswith(SPAN_PREFIX) else span.scope.name  # some exports lose the scope
    layout = (_cached_layout if len(names) <= MAX_CACHED_NAMES else _layout)(names, producer)
    step = layout.dialect(span, attributes, layout, logs)
    if mapping is not None and (kind := mapping.kind(span.name)):
        step.kind = kind
    return step


def _with_details(span: Span, logs: Sequence[Log]) -> Attributes:
    """The span's attributes, with those of the events and log records that carry its content."""
    if conventions.OPERATION not in span.attributes and conventions.REQUEST_MODEL not in span.attributes:
        return span.attributes  # OpenLIT hangs a stream's record on the caller's span
    details = [event.attributes for event in span.events if event.name in _CONTENT_EVENTS]
    details += [log.attributes for log in logs if (log.event_name or log.attributes.get("event.name")) == DETAILS_EVENT]
    if not details:
        return span.attributes
    attributes = dict(span.attributes)
    operation = attributes.get(conventions.OPERATION)
    for fields in reversed(details):
        if fields.get(conventions.OPERATION, operation) == operation:
            # The span's own values stand, but for definitions: ADK leaves their parameters out of the span.
            attributes |= {
                name: value
                for name, value in fields.items()
                if name not in span.attributes or name == conventions.TOOL_DEFINITIONS
            }
    return attributes


def _layout(names: tuple[str, ...], scope: str) -> Layout:
    present = set(names)
    dialect = next((d for d in DIALECTS if not present.isdisjoint(d.marks) or scope.startswith(d.scopes)), None)
    dialect = dialect or (Generic if lookalike.is_model_work(lookalike.locate(names)) else Step)
    return Layout(dialect, names, context_attributes(names, _METADATA_PREFIXES))


_cached_layout = lru_cache(maxsize=1024)(_layout)
