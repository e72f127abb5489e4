"""Loads YAML as JSON data, so that `no`, `007`, `12:30` and dates stay the text that was typed."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

MAX_EXPANSION = 100
"""How many times larger than its file a document may become through aliases."""


class _JsonLikeLoader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # PyYAML's way to start with no resolvers


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
    "merge": r"<<",
}.items():
    _JsonLikeLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def load_documents(text: str) -> Iterator[Any]:
    try:
        loader = _JsonLikeLoader(text)
        while loader.check_node():
            node = loader.get_node()
            if node is not None and _expanded_size(node, {}) > MAX_EXPANSION * len(text):
                raise ValueError(f"its aliases expand to more than {MAX_EXPANSION} times the file's size")
            yield loader.construct_document(node)
    except yaml.YAMLError as error:
        raise ValueError(f"bad YAML: {' '.join(str(error).split())}") from error


def _expanded_size(node: yaml.Node, sizes: dict[int, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value)
    if id(node) not in sizes:
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
        children = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes) for child in children)
    return sizes[id(node)]


def _check_keys(mapping: yaml.MappingNode) -> None:
    """PyYAML keeps the last of two equal keys, so a forgotten dash would lose a whole row."""
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice; is a dash missing?")
            seen.add(key.value)
