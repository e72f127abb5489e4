"""The OpenAPI document, made from the types that check the requests and encode the replies.

FastAPI could not make it: the replies are msgspec's types, which it does not describe.
"""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core.core_schema import ModelSchema

from spanscore_console.api import limits
from spanscore_console.api.gateway import PREFIX
from spanscore_console.api.operations import OPERATIONS, Operation
from spanscore_scorer.files import Record
from spanscore_scorer.runs import Problem

_DESCRIPTION = (
    "Score cases, conversations and traces with the server's collections of metrics, and gate the run. "
    f"A request may have {limits.MAX_BODY_BYTES // limits.MIB} MiB, {limits.MAX_VALUES:,} JSON values, "
    f"{limits.MAX_DEPTH} levels of nesting and {limits.MAX_ATTEMPTS_A_REQUEST:,} attempts."
)
_PROBLEMS = {
    400: "The request is not valid.",
    401: "The read token is missing or wrong.",
    403: "From another origin, for another host name, or the server has no read token.",
    404: "There is no such run or dataset.",
    503: "The server is busy. Send the request again after Retry-After.",
}
_PROBLEMS_OF_POST = {
    409: "The run or the server is not in a state to do this.",
    413: "The request is too large.",
    415: "The body is not plain application/json.",
    424: "The server's model gave no usable reply.",
}


class _WithLooseRecords(GenerateJsonSchema):
    """A record keeps unknown keys as metadata, and some can be given as plain text."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Record):
            described["additionalProperties"] = True
            if model.bare_text_field:
                described["type"] = ["object", "string"]
        return described


@cache
def document() -> dict[str, Any]:
    reference = "#/components/schemas/{}"
    bodies = [(operation.types["body"], "validation") for operation in OPERATIONS if "body" in operation.types]
    _, requests = models_json_schema(
        bodies,  # type: ignore[arg-type]
        ref_template=reference.format("{model}"),
        schema_generator=_WithLooseRecords,
    )
    returned = [Problem, *(operation.types["return"] for operation in OPERATIONS)]
    _, replies = msgspec.json.schema_components(returned, ref_template=reference.format("{name}"))
    assert not requests["$defs"].keys() & replies.keys()
    return {
        "openapi": "3.1.0",
        "info": {"title": "spanscore", "version": version("spanscore"), "description": _DESCRIPTION},
        "security": [{"readToken": []}, {}],
        "paths": {PREFIX + one.path: {one.method.lower(): _described(one)} for one in OPERATIONS},
        "components": {
            "schemas": requests["$defs"] | replies,
            "securitySchemes": {"readToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(operation: Operation) -> dict[str, Any]:
    types = operation.types
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in operation.pattern.groupindex
    ]
    for name, schema in types["query"].model_json_schema()["properties"].items() if "query" in types else ():
        given = schema.get("anyOf", [schema])[0]  # a query has no null: the parameter is left out
        parameters.append({"name": name, "in": "query", "description": schema["description"], "schema": given})
    problems = _PROBLEMS | (_PROBLEMS_OF_POST if "body" in types else {})
    described = {
        "operationId": operation.perform.__name__,
        "summary": inspect.getdoc(operation.perform),
        "parameters": parameters,
        "responses": {
            str(operation.status): {"description": "Success.", **_json(types["return"])},
            **{str(status): {"description": problems[status], **_json(Problem)} for status in sorted(problems)},
        },
    }
    return described | ({"requestBody": {"required": True, **_json(types["body"])}} if "body" in types else {})


def _json(shape: type) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}}
