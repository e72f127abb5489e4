"""Notes each model library that the application loads and that no integration covers, for `spanscore doctor`."""

import atexit
from functools import cache
from types import ModuleType

import wrapt

from spanscore import conventions
from spanscore.tracing import runtime
from spanscore.tracing.spans import start_span

_LIBRARIES = (
    "ai21", "azure.ai.inference", "baml_py", "claude_agent_sdk", "cohere", "dashscope", "google.generativeai",
    "gpt4all", "ibm_watsonx_ai", "llama_cpp", "lmstudio", "mlx_lm", "oci.generative_ai_inference", "replicate",
    "sglang", "transformers", "vertexai.generative_models", "vllm", "xai_sdk",
)  # fmt: skip


@cache
def watch() -> None:
    for name in _LIBRARIES:
        wrapt.register_post_import_hook(_note, name)
    atexit.register(_leave_word)


def _note(library: ModuleType) -> None:
    runtime.untraced = tuple(sorted({*runtime.untraced, library.__name__}))


def _leave_word() -> None:
    """The names travel with spans, so a process that has made none sends one for them."""
    if runtime.untraced and not runtime.has_traced and (span := start_span(conventions.UNTRACED)):
        span.end()
