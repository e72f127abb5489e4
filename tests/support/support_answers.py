"""The model-labelled answers in tests/scorer/*_answers.toml, as cases."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path

from spanscore_collector.case import Case, Chunk, Passage, Retrieval, ToolCall


def _tool(name: str, arguments: str, result: str) -> ToolCall:
    failed = result.startswith("Error")
    return ToolCall(name, json.loads(arguments), None if failed else result, failed, result if failed else None)


def short_answers() -> Iterator[Case]:
    for path in sorted((Path(__file__).parents[1] / "scorer").glob("*_answers.toml")):
        yield from read_answers(path)


def read_answers(path: Path) -> Iterator[Case]:
    """Each has `faithful` and `group` in its metadata, as the rows of the labelled datasets do."""
    situations = tomllib.loads(path.read_text("utf-8"))
    for name, given in situations.items():
        chunks = tuple(map(Chunk, given.get("context", ())))
        for label in ("faithful", "unfaithful"):
            for number, answer in enumerate(given[label], 1):
                yield Case(
                    id=f"{name}-{label}-{number}",
                    input=given["input"],
                    output=answer,
                    retrievals=(Retrieval(chunks),) if chunks else (),
                    tools_called=tuple(_tool(*tool) for tool in given.get("tools", ())),
                    instructions=(Passage("system", given["instructions"]),) if "instructions" in given else (),
                    metadata={"faithful": label == "faithful", "group": name},
                )
