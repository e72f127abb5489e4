"""Payloads recorded from real libraries, from the way in to the cases and the SQL tables."""

import json
import random

import pytest

from spanscore_collector.store import Store
from support.serving import JSON, PROTOBUF, receive
from support.stores import rows


@pytest.fixture
def recordings(shared):
    folders = sorted(path.parent for path in shared.glob("traces/*/*/expected.json"))
    assert folders
    return folders


def requests_of(folders):
    return [path for folder in folders for path in sorted(folder.iterdir()) if path.name != "expected.json"]


def assert_as_expected(cli, db, folders):
    printed = cli("cases", "--db", db, "--format", "jsonl").stdout
    cases = {case["trace_id"]: case for case in map(json.loads, printed.splitlines())}
    expected = [
        (folder, case) for folder in folders for case in json.loads((folder / "expected.json").read_text())["cases"]
    ]
    assert cases.keys() == {case["trace_id"] for _, case in expected}
    for folder, wanted in expected:
        case = cases[wanted["trace_id"]]
        case["tools_called"] = [
            {key: call[key] for key in ("name", "arguments", "error")} for call in case["tools_called"]
        ]
        wanted.pop("loop")
        assert {key: case[key] for key in wanted} == wanted, folder
    assert_sql_agrees(Store(db), cases)


def assert_sql_agrees(store, cases):
    totals = {id: (case["llm_calls"], case["input_tokens"], case["output_tokens"]) for id, case in cases.items()}
    for query in (
        "SELECT trace_id, llm_calls, input_tokens, output_tokens FROM traces WHERE is_case",
        "SELECT trace_id, count(*), sum(input_tokens), sum(output_tokens) FROM llm_calls GROUP BY ALL",
    ):
        assert {id: tuple(row) for id, *row in rows(store, query)} == totals
    model_spans = rows(store, "SELECT trace_id, count(*) FROM spans WHERE kind = 'llm' GROUP BY ALL")
    assert dict(model_spans) == {id: total[0] for id, total in totals.items()}
    tools = rows(
        store, "SELECT trace_id, list({name: name, error: error} ORDER BY position) FROM tool_calls GROUP BY ALL"
    )
    assert dict(tools) == {
        id: [{"name": call["name"], "error": call["error"]} for call in case["tools_called"]]
        for id, case in cases.items()
        if case["tools_called"]
    }
    documents = rows(store, "SELECT trace_id, sum(document_count) n FROM retrievals GROUP BY ALL HAVING n > 0")
    assert dict(documents) == {
        id: len(case["retrieval_context"]) for id, case in cases.items() if case["retrieval_context"]
    }


def shuffled_twice(paths):
    return random.Random(7).sample(paths * 2, len(paths) * 2)


def test_import_gives_the_expected_cases(cli, recordings):
    cli("import", *recordings, "--db", "a.duckdb")
    assert_as_expected(cli, "a.duckdb", recordings)


def test_import_shuffled_twice_and_in_instalments(cli, recordings):
    paths = shuffled_twice(requests_of(recordings))
    for start in range(0, len(paths), 100):
        cli("import", *paths[start : start + 100], "--db", "a.duckdb")
    assert_as_expected(cli, "a.duckdb", recordings)


@pytest.mark.parametrize("arrange", [list, shuffled_twice])
def test_the_collector_gives_the_expected_cases(cli, recordings, tmp_path, arrange):
    with receive(tmp_path / "a.duckdb") as collector:
        for number, path in enumerate(arrange(requests_of(recordings)), 1):
            route = "/v1/logs" if ".logs." in path.name else "/v1/traces"
            prefix = "/api/public/otel" if "langfuse" in path.parent.parent.name else ""
            headers = {"content-type": JSON if path.suffix == ".json" else PROTOBUF}
            assert collector.post(path.read_bytes(), prefix + route, headers=headers).status_code == 200
            if number % 100 == 0:
                collector.store.drain()
    assert_as_expected(cli, collector.db, recordings)
