"""A golden as the texts of a form, and what someone typed there as a golden."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import DecodeError, json

from spanscore.errors import SpanscoreError
from spanscore_console.escaping import for_json_line, for_terminal
from spanscore_console.web.params import Params
from spanscore_scorer.goldens import AnyGolden, as_goldens, golden_fields

Fields = dict[str, Any]
"""As in a file of goldens."""

_TEXTS = ("input", "expected_output", "scenario", "user_description", "expected_outcome")
_LISTS = ("user_turns", "context")
"""Their items may have several lines, so each has a box of its own: context.1, context.2."""
_CALL = re.compile(r"""([^{\["]*)(.*)""")


def texts_of(fields: Mapping[str, Any]) -> dict[str, str]:
    """As a browser would send them back untouched."""
    tools = fields.get("expected_tools")
    texts = {
        **{name: fields.get(name) or "" for name in _TEXTS},
        **{f"{name}.{n}": item for name in _LISTS for n, item in enumerate(fields.get(name) or (), 1)},
        "expected_tools": "\n".join(map(_call_text, tools or ())),
        "no_tools": "true" * (tools == []),
        "forbidden_tools": ", ".join(fields.get("forbidden_tools", ())),
    }
    return {name: sent for name, text in texts.items() if (sent := _tidy(for_terminal(text.replace("\r\n", "\n"))))}


def typed_in(params: Params) -> Fields:
    """The fields that the form fills."""
    fields: Fields = {name: _tidy(params.get(name, "")) for name in (*_TEXTS, "forbidden_tools")}
    for name in _LISTS:
        fields[name] = [item for key, text in params.items() if key.startswith(f"{name}.") and (item := _tidy(text))]
    fields["expected_tools"] = [call for line in params.get("expected_tools", "").split("\n") for call in _calls(line)]
    if "no_tools" in params and fields["expected_tools"]:
        raise SpanscoreError("it cannot expect both these tools and no tool at all")
    wanted = {name: value for name, value in fields.items() if value}
    return wanted | ({"expected_tools": []} if "no_tools" in params else {})


def edited(golden: AnyGolden, params: Params) -> AnyGolden:
    """Only the fields whose text was changed are replaced, so nothing is lost that the form cannot show."""
    fields = golden_fields(golden)
    shown, typed = typed_in(texts_of(fields)), typed_in(params)
    changes = {name: typed.get(name) for name in {*shown, *typed} if shown.get(name) != typed.get(name)}
    return as_golden(fields | changes)


def as_golden(fields: Fields) -> AnyGolden:
    try:
        return as_goldens([fields])[0]
    except SpanscoreError as error:
        raise SpanscoreError(re.sub(r"^golden 1: (field )?", "", str(error))) from error


def _tidy(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _call_text(tool: Mapping[str, Any]) -> str:
    arguments = b"" if tool.get("arguments") is None else json.format(json.encode(tool["arguments"]), indent=0)
    return f"{tool['name']} {for_json_line(arguments.decode())}".strip()


def _calls(line: str) -> list[dict[str, Any]]:
    """Names, the last of which may have its arguments after it as JSON."""
    names, arguments = _CALL.findall(line)[0]
    calls: list[dict[str, Any]] = [{"name": name.strip()} for name in names.split(",") if name.strip()]
    if arguments:
        try:
            calls[-1]["arguments"] = json.decode(arguments)
        except (DecodeError, RecursionError, IndexError) as error:
            example = 'refund {"order": 7}'
            raise SpanscoreError(f"“{line.strip()}” is not a tool's name and JSON, such as {example}") from error
    return calls
