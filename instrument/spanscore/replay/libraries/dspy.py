"""DSPy's tools and retrievers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from spanscore.replay.answers import Answer, intercept, intercept_async, stubs, with_attributes
from spanscore.replay.patches import at, in_subclasses
from spanscore.replay.restoring import texts_of


def _tool(run: Callable[..., Any], wrapped: Any, tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def respond(answer: Answer) -> Any:
        body, _ = stubs(partial(answer.give, function=tool.func))
        return wrapped.__func__(with_attributes(tool, func=body), *args, **kwargs)

    real = partial(wrapped, *args, **kwargs)
    ends_the_loop = getattr(tool.func, "__module__", "").startswith("dspy.predict.")
    return real() if ends_the_loop else run("tool", tool.name, kwargs, real, respond)


def _retrieve(wrapped: Any, retriever: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    query = kwargs.get("query") or next(iter(args), None)
    real = partial(wrapped, *args, **kwargs)
    return intercept("retriever", type(retriever).__name__, {"query": query}, real, _prediction)


def _prediction(answer: Answer) -> Any:
    from dspy import Prediction

    return Prediction(passages=_texts(answer))


def _texts(answer: Answer) -> list[str]:
    """The record's form is that of the passages alone."""
    answer.give()
    return texts_of(answer.record) if answer.record else []


def _colbert(wrapped: Any, _: None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def passages(answer: Answer) -> list[dict[str, str]]:
        return [{"text": text, "long_text": text} for text in _texts(answer)]

    return intercept("retriever", "ColBERTv2", {"query": args[1]}, partial(wrapped, *args, **kwargs), passages)


PATCHES = {
    "dspy.adapters.types.tool": at(
        {"Tool.__call__": partial(_tool, intercept), "Tool.acall": partial(_tool, intercept_async)}
    ),
    "dspy.retrievers.retrieve": in_subclasses("Retrieve", {"forward": _retrieve}),
    "dspy.retrievers.embeddings": in_subclasses("Embeddings", {"forward": _retrieve}),
    "dspy.dsp.colbertv2": at(dict.fromkeys(["colbertv2_get_request", "colbertv2_post_request"], _colbert)),
}
