from support.model_apis import provider  # noqa: F401
from support.tracing import tracing  # noqa: F401
