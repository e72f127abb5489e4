"""LangChain's chains: one trace for each call, and for each input of a `batch`.

A sequence takes all the inputs of a batch through one step before the next, so no call covers one input's work. The
only thing that follows an input is its config, and so its span travels there, in a callback handler that does nothing.

A chain is a RunnableSequence, RunnableParallel or RunnableLambda, or what `with_retry` or `with_fallbacks` returns.
Inside another span it adds none of its own. Each trace of a batch lasts as long as the whole batch, and a step with a
`batch` of its own records its calls as separate traces. When a batch raises, every input's trace fails, and only the
input that raised keeps the message.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import wrapt
from langchain_core.callbacks.base import BaseCallbackHandler
from langchain_core.runnables.config import get_config_list, merge_configs
from opentelemetry.trace import get_current_span

from spanscore.guard import Guard
from spanscore.integrations.frameworks.langgraph import begin_run, finish_run, run_wrappers
from spanscore.integrations.operations import Running
from spanscore.tracing.spans import Span, type_name


def _is_outermost() -> bool:
    """Chains are also the plumbing inside nodes, tools and models, where a span would add nothing."""
    return not get_current_span().get_span_context().is_valid


def _begin(chain: Any, input: object = None, config: Any = None, *_: object, **__: object) -> Span | None:
    return begin_run(chain, input, config) if _is_outermost() else None


class _Carrier(BaseCallbackHandler):  # type: ignore[misc]
    run_inline = ignore_chat_model = True

    def __init__(self, run: Running) -> None:
        self.run = run
        self.raised: BaseException | None = None


def _carrier_in(config: Any) -> _Carrier | None:
    handlers = getattr(config.get("callbacks"), "handlers", ()) if isinstance(config, dict) else ()
    return next((handler for handler in handlers if isinstance(handler, _Carrier)), None)


def _is_carrying(inputs: object = None, config: object = None, *_: object, **__: object) -> bool:
    return isinstance(config, list) and any(map(_carrier_in, config))


class _Batch:
    """The call's arguments with a span in each input's config. Inside a trace, they stay as they are."""

    def __init__(self, chain: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self._carriers: list[_Carrier] = []
        with Guard("reading a library call's arguments"):
            if _is_outermost() and not _is_carrying(*args, **kwargs):
                self._begin(chain, *args, **kwargs)

    def _begin(self, chain: Any, /, inputs: list[Any], config: Any = None, **options: Any) -> None:
        configs = []
        for value, own in zip(inputs, get_config_list(config, len(inputs)), strict=True):
            if (span := begin_run(chain, value, own)) is None:
                return
            self._carriers.append(carrier := _Carrier(Running(span, chain, value)))
            configs.append(merge_configs(own, {"callbacks": [carrier]}))
        self.args, self.kwargs = (inputs, configs), options

    def finish(self, outputs: list[Any]) -> list[Any]:
        for carrier, output in zip(self._carriers, outputs, strict=False):
            if isinstance(output, Exception):
                carrier.run.fail(output)
            else:
                with Guard("reading a library call's result"):
                    finish_run(carrier.run, output)
        return outputs

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # No input gets its output. The error may quote the one that raised it, so the others get only its type.
            for carrier in self._carriers:
                is_own = carrier.raised is error or len(self._carriers) == 1
                carrier.run.fail(error if is_own else type_name(error))
            raise
        finally:
            for carrier in self._carriers:
                carrier.run.span.end()


def _batch(wrapped: Callable[..., Any], chain: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    batch = _Batch(chain, args, kwargs)
    with batch.running():
        return batch.finish(wrapped(*batch.args, **batch.kwargs))


async def _batch_async(wrapped: Callable[..., Any], chain: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    batch = _Batch(chain, args, kwargs)
    with batch.running():
        return batch.finish(await wrapped(*batch.args, **batch.kwargs))


class _StepInSpans(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A step that works on each input in that input's span."""

    def invoke(self, input: object, config: Any, /, **kwargs: Any) -> Any:
        with _span_of(config):
            return self.__wrapped__.invoke(input, config, **kwargs)

    async def ainvoke(self, input: object, config: Any, /, **kwargs: Any) -> Any:
        with _span_of(config):
            return await self.__wrapped__.ainvoke(input, config, **kwargs)


@contextmanager
def _span_of(config: Any) -> Iterator[None]:
    if (carrier := _carrier_in(config)) is None:
        yield
        return
    try:
        with carrier.run.span.current():
            yield
    except BaseException as error:
        carrier.raised = error  # not yet the input's failure, since the step may be tried again
        raise


def _batch_step(wrapped: Any, step: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """LangChain's default `batch` calls the step's `invoke` for each input."""
    if _is_outermost() and _is_carrying(*args, **kwargs) and hasattr(wrapped, "__func__"):
        return wrapped.__func__(_StepInSpans(step), *args, **kwargs)
    return wrapped(*args, **kwargs)


def _with_batches(owner: str) -> dict[str, Callable[..., Any]]:
    return {**run_wrappers(owner, _begin), f"{owner}.batch": _batch, f"{owner}.abatch": _batch_async}


WRAPPERS = {
    "langchain_core.runnables.base": {
        **_with_batches("RunnableSequence"),
        **run_wrappers("RunnableParallel", _begin),
        **run_wrappers("RunnableLambda", _begin),
        "Runnable.batch": _batch_step,
        "Runnable.abatch": _batch_step,
    },
    # Or an attempt that they recover from would be a failed trace of its own.
    "langchain_core.runnables.retry": _with_batches("RunnableRetry"),
    "langchain_core.runnables.fallbacks": _with_batches("RunnableWithFallbacks"),
}
