"""What each model API's JSON means in the GenAI conventions. One module an API; none touches a span or a client."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

Json = dict[str, Any]


@dataclass(slots=True)
class Prompt:
    """The content of a request."""

    messages: list[Json] = field(default_factory=list)
    instructions: list[Json] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)


@dataclass(slots=True)
class Reply:
    messages: list[Json] = field(default_factory=list)
    attributes: Json = field(default_factory=dict)
    """Token counts and the like. None stands for a value that the provider did not give."""


class Assembler(Protocol):
    """Builds from a stream's events the body that the call would have returned without streaming."""

    @property
    def complete(self) -> bool:
        """Whether the model has finished its reply."""

    def add(self, event: Json) -> None: ...

    def body(self) -> Json: ...


@dataclass(frozen=True, slots=True)
class Api:
    operation: str
    read_prompt: Callable[[Json], Prompt]
    read_reply: Callable[[Json], Reply]
    assembler: Callable[[], Assembler] | None = None
