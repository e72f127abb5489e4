"""Finds a metric by name, and reads collections of metrics from spanscore.toml."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import spanscore_scorer
from spanscore.config import read_section
from spanscore.errors import SpanscoreError
from spanscore_scorer.calling.references import load_object
from spanscore_scorer.metric import Metric
from spanscore_scorer.metrics.custom import custom_metric

# Each one's class is its name in camel case, exported by __init__.pyi.
BUILT_IN = (
    "faithfulness",
    "tool_correctness",
    "loop_detection",
    "error_recovery",
    "step_efficiency",
    "tool_arguments",
    "retrieval_recall",
    "retrieval_precision",
    "retrieval_ndcg",
    "exact_match",
    "regex_match",
    "json_match",
    "latency_budget",
    "token_budget",
    "cost_budget",
    "answer_relevancy",
    "answer_correctness",
    "contextual_precision",
    "contextual_recall",
    "contextual_relevancy",
    "task_completion",
    "tool_choice",
    "rubric",
    "turn_relevancy",
    "conversation_completeness",
    "role_adherence",
    "policy_adherence",
    "context_carry_over",
    "self_contradiction",
    "pii_leak",
    "prompt_leak",
    "toxicity",
    "injection_followed",
)
DEFAULT_METRICS = ("faithfulness", "tool_correctness", "loop_detection", "error_recovery")

Collection = dict[str, dict[str, Any]]


def metric_class(name: str) -> type[Metric]:
    if name not in BUILT_IN:
        close = difflib.get_close_matches(name.lower(), BUILT_IN, n=1)
        hint = f"did you mean {close[0]}?" if close else f"use module:function or one of {', '.join(BUILT_IN)}"
        raise SpanscoreError(f"unknown metric {name!r}; {hint}")
    found: type[Metric] = getattr(spanscore_scorer, name.title().replace("_", ""))
    return found


def make_metric(name: str, settings: Mapping[str, Any] | None = None) -> Metric:
    """`name` is built in, or `module:attribute`. With a `metric` setting, that is the kind and `name` the label."""
    settings = dict(settings or {})
    kind = name
    if "metric" in settings:
        kind, settings["name"] = str(settings.pop("metric")), name
    try:
        if ":" not in kind:
            return metric_class(kind)(**settings)
        return _own_metric(kind, settings)
    except ValidationError as error:
        first = error.errors()[0]
        setting = f"setting {first['loc'][0]}: " if first["loc"] else ""
        problem = {"missing": "is required (give it in a collection)", "extra_forbidden": "there is no such setting"}
        message = problem.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise SpanscoreError(f"metric {name}: {setting}{message}") from error


def _own_metric(reference: str, settings: dict[str, Any]) -> Metric:
    found = load_object(reference)
    if isinstance(found, type) and issubclass(found, Metric):
        return found(**settings)
    if not isinstance(found, Metric) and not callable(found):
        raise SpanscoreError(f"{reference} is neither a function nor a metric")
    made = found if isinstance(found, Metric) else custom_metric(found)
    return type(made)(**{**dict(made), **settings})


def read_collections(config: Path) -> dict[str, Collection]:
    return read_section(config, "collections", dict[str, Collection])


def choose_metrics(names: Sequence[str] = (), *, collection: str | None = None, config: Path) -> list[Metric]:
    """The named metrics, else the collection's, else the defaults. Named ones take the collection's settings."""
    settings: Collection = {}
    if collection is not None:
        collections = read_collections(config)
        if collection not in collections:
            has = f"it has {', '.join(collections)}" if collections else f"add [collections.{collection}.METRIC]"
            raise SpanscoreError(f"no collection {collection!r} in {config}; {has}")
        settings = collections[collection]
        if not settings:
            raise SpanscoreError(f"the collection {collection!r} in {config} has no metrics")
    return [make_metric(name, settings.get(name)) for name in dict.fromkeys(names or settings or DEFAULT_METRICS)]
