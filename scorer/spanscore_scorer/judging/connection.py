"""One request through the openai library. Importing that is slow, so this module is loaded at the first request."""

import os
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
import openai
from opentelemetry import context

from spanscore_scorer.judging.http_errors import read_error

CONNECT_SECONDS = 10


class Connection:
    def __init__(self, url: str, key: str, *, openai_settings: bool) -> None:
        # The library would put the route after a query such as Azure's ?api-version=, so that is given apart.
        parts = urlsplit(url)
        self._client = openai.AsyncOpenAI(
            api_key=key or "none",
            default_headers=None if openai_settings else _without_settings(key or "none"),
            base_url=parts._replace(query="").geturl(),
            default_query=dict(parse_qsl(parts.query)),
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,
        )

    async def post(self, body: object) -> bytes:
        """Raises `HttpError` or `ConnectionError`."""
        untraced = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            # Below `chat.completions.create`, which tracers patch and which spends milliseconds on typed models.
            return await self._client.post("/chat/completions", cast_to=bytes, content=msgspec.json.encode(body))
        except openai.APIStatusError as error:
            raise read_error(error.status_code, error.response.text, error.response.headers) from None
        except openai.APIConnectionError as error:
            raise ConnectionError(str(error.__cause__ or error)) from None
        finally:
            context.detach(untraced)

    async def close(self) -> None:
        await self._client.close()


def _without_settings(key: str) -> dict[str, Any]:
    """Takes out the headers that the library fills from the environment, which may hold other keys."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    names = [name for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name.lower() != "authorization"]
    return {**dict.fromkeys(filter(None, names), openai.omit), "Authorization": f"Bearer {key}"}
