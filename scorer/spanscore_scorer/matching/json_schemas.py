"""Checks JSON data against a JSON Schema, and never fetches a reference.

A schema with `properties` or `required` and no `type` demands an object, and `format` is not checked. If only a masked
value breaks the schema, evidence is missing.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import json

from spanscore_scorer.matching.json_values import as_text
from spanscore_scorer.matching.masks import masked_kinds

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_MESSAGE_LENGTH = 160


class UnusableSchema(ValueError):
    pass


class MaskedValue(ValueError):
    """Only values that were masked fail the schema, and the real ones may well have fitted."""


def violations(schema: dict[str, Any], value: Any) -> list[str]:
    from referencing.exceptions import Unresolvable

    try:
        errors = list(_validator(as_text(schema)).iter_errors(value))
    except Unresolvable as error:
        raise UnusableSchema(f"it refers to {error.ref}, which is not part of it") from error
    except RecursionError as error:
        raise UnusableSchema("it refers to itself without end, or the data is nested too deeply") from error
    plain = [error for error in errors if not (isinstance(error.instance, str) and masked_kinds(error.instance))]
    if errors and not plain:
        raise MaskedValue(f"{errors[0].json_path} was masked when it was recorded")
    return [f"{error.json_path}: {error.message[:_MESSAGE_LENGTH]}".removeprefix("$: ") for error in plain]


@lru_cache(maxsize=1024)
def _validator(encoded: str) -> "Validator":
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = json.decode(encoded)
    if not isinstance(schema.get("$schema", ""), str):
        raise UnusableSchema("its $schema is not a string")
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise UnusableSchema(error.message[:_MESSAGE_LENGTH]) from error
    # To the letter, a schema that names keys but no type is met by any text or number, such as broken JSON.
    if "properties" in schema or "required" in schema:
        schema.setdefault("type", "object")
    # The default registry would download a remote $ref, and schemas come from traces.
    return kind(schema, registry=Registry())
