"""Token counts. However the producer counts, the input includes the cache and the output includes reasoning.

If a producer leaves cached tokens out of its input count, that is noticed only when the count is below the cached one,
or from the total. Reasoning left out of the output count is noticed only from the total.
"""

from typing import Any

from msgspec import Struct

from spanscore_collector.dialects.values import as_count, as_dict, first_of


class Usage(Struct, gc=False):
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    total: int | None = None

    @property
    def cached(self) -> int:
        return (self.cache_read or 0) + (self.cache_write or 0)

    def with_cache_added(self) -> "Usage":
        """For a producer that is known to count fresh tokens only, as Anthropic and Bedrock do."""
        return Usage(
            None if self.input is None else self.input + self.cached, self.output, self.cache_read, self.cache_write
        )

    def with_all_counted(self) -> "Usage":
        """For any other. What it leaves out shows in a count below the cache's, or in the total."""
        if self.input is None or not (self.cache_read or self.cache_write or self.reasoning):
            return self
        uncounted = (self.total or 0) - self.input - (self.output or 0)
        if self.cached and (self.input < self.cached or uncounted == self.cached):
            return self.with_cache_added()
        # Gemini counts its thoughts apart from the reply, and bills them as output.
        if self.output is not None and uncounted == self.reasoning:
            return Usage(self.input, self.output + uncounted, self.cache_read, self.cache_write)
        return self


def usage_of(
    input: Any, output: Any, cache_read: Any = None, cache_write: Any = None, reasoning: Any = None, total: Any = None
) -> Usage:
    if not (cache_read or cache_write or reasoning):
        return Usage(as_count(input), as_count(output))
    read, written = as_count(cache_read) or None, as_count(cache_write) or None
    return Usage(as_count(input), as_count(output), read, written, as_count(reasoning), as_count(total))


def read_usage(data: Any) -> Usage:
    """Reads the usage object of a provider or of a tracing library."""
    usage = counts_in(data)
    return usage.with_cache_added() if is_anthropics(data) else usage.with_all_counted()


def is_anthropics(data: Any) -> bool:
    """Libraries that borrow its names add a total."""
    keys = as_dict(data).keys()
    return keys >= {"input_tokens", "cache_read_input_tokens"} and "total_tokens" not in keys


def counts_in(data: Any) -> Usage:
    data = as_dict(data)
    details = as_dict(first_of(data, "prompt_tokens_details", "input_tokens_details", "input_token_details"))
    return usage_of(
        first_of(data, "input_tokens", "prompt_tokens", "prompt_token_count", "inputTokens"),
        first_of(data, "output_tokens", "completion_tokens", "candidates_token_count", "outputTokens"),
        first_of(data, "cache_read_input_tokens", "cached_content_token_count")
        or first_of(details, "cached_tokens", "cache_read"),
        data.get("cache_creation_input_tokens") or first_of(details, "cache_write_tokens", "cache_creation"),
        data.get("thoughts_token_count"),
        first_of(data, "total_tokens", "total_token_count"),
    )
