"""OpenAI's embeddings. Neither the texts nor the vectors are recorded: indexing a corpus would copy it all."""

from spanscore import conventions
from spanscore.integrations.apis import Api, Json, Prompt, Reply


def _read_reply(body: Json) -> Reply:
    return Reply(attributes={conventions.INPUT_TOKENS: (body.get("usage") or {}).get("prompt_tokens")})


EMBEDDINGS = Api(conventions.EMBEDDINGS, lambda body: Prompt(), _read_reply)
