"""The two distributions hold the same tracer, so they must ask for the same things."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FULL, TRACING = (tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in ("", "instrument"))


def test_the_tracing_distribution_is_a_part_of_the_full_one():
    assert (TRACING["version"], TRACING["requires-python"]) == (FULL["version"], FULL["requires-python"])
    needed = [*TRACING["dependencies"], *TRACING["optional-dependencies"]["grpc"]]
    assert {line.replace("-proto-http", "").replace("-proto-grpc", "") for line in needed} <= {*FULL["dependencies"]}
