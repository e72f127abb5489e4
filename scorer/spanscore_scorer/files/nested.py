"""Lifts the fields out of rows that nest them: LangSmith's and MLflow's `inputs`, and OpenAI's `item` and samples."""

from typing import Any

_QUESTIONS = ("question", "query", "input", "prompt", "messages")
_ANSWERS = ("answer", "output", "response")


def column_rows(table: Any) -> list[dict[str, Any]] | None:
    """The rows of a table saved by column, as pandas does by default and as Ragas's samples are written."""
    names = (*_QUESTIONS, "user_input")
    asked = next((table[name] for name in names if name in table), None) if isinstance(table, dict) else None
    if isinstance(asked, dict) and all(map(str.isdigit, asked)):
        if all(isinstance(cells, dict) and cells.keys() == asked.keys() for cells in table.values()):
            return [{name: cells[index] for name, cells in table.items()} for index in asked]
    elif (
        isinstance(asked, list)
        and all(isinstance(text, str) for text in asked)
        and all(isinstance(cells, list) and len(cells) == len(asked) for cells in table.values())
    ):
        return [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    return None


def unnested(row: Any) -> Any:
    if not isinstance(row, dict):
        return row
    if row.keys() == {"item"} and isinstance(row["item"], dict):
        return row["item"]
    if "inputs.query" in row:  # what Azure's evaluate() wrote, with its own scores under "outputs."
        return {str(key).removeprefix("inputs."): value for key, value in row.items()}
    if "ideal" in row and "input" in row:
        ideal = row["ideal"]
        is_one_answer = isinstance(ideal, list) and len(ideal) == 1
        return {**row, **_asked(row["input"]), "ideal": ideal[0] if is_one_answer else ideal}
    if not isinstance(row.get("inputs"), dict) or "input" in row:
        return row
    rest = dict(row)
    fields = _asked(_main_value(rest.pop("inputs"), _QUESTIONS))
    expectations = rest.pop("expectations") if isinstance(rest.get("expectations"), dict) else None
    if (outputs := rest.pop("outputs", None)) is not None:
        # Beside expectations it is what the application said. Alone, it is a golden's reference.
        fields["outputs" if expectations is None else "actual_output"] = _main_value(outputs, _ANSWERS)
    return {**rest, **(expectations or {}), **fields}


def _main_value(value: Any, names: tuple[str, ...]) -> Any:
    """Several values stay together, as JSON: the application needs them all."""
    is_single = isinstance(value, dict) and len(value) == 1
    if is_single and (next(iter(value)) in names or isinstance(next(iter(value.values())), str)):
        return next(iter(value.values()))
    return value


def _asked(given: Any) -> dict[str, Any]:
    """Of a chat, the user's last message is the input."""
    is_chat = isinstance(given, list) and all(
        isinstance(one, dict) and {"role", "content"} <= one.keys() for one in given
    )
    if not (is_chat and given and given[-1]["role"] == "user"):
        return {"input": given}
    earlier = [one for one in given[:-1] if one["role"] in ("user", "assistant")]
    system = "\n\n".join(str(one["content"]) for one in given if one["role"] == "system")
    return {"input": given[-1]["content"], "earlier_turns": earlier or None, "system_prompt": system or None}
