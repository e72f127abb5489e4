"""Text that reaches the store without a span is masked as a span's is."""

import json
from pathlib import Path

import pytest

import spanscore
from spanscore_collector.store import Store
from spanscore_scorer import ScriptedModel, custom_metric, evaluate, load_run, pull_dataset, save_dataset
from spanscore_scorer.judging.scripted import agreeable

KEY = "sk-" + "proj-Zq81xT0pLm3VbN7cR5yW2eHa9KdJ4uFs"
SAID = f"I am ann@example.com of ACCT-77, and my key is {KEY}"
RAW = ("ann@example.com", "ACCT-77", KEY, "swordfish")


@pytest.fixture
def db():
    Path("data").mkdir()
    Path("data/spanscore.toml").write_text("[redact]\nrules = ['email']\npatterns = ['ACCT-\\d+', '\\d{7,}']")
    yield "data/app.duckdb"
    spanscore.shutdown()


def leaks(db, raws=RAW):
    with Store(db).read() as con:
        names = con.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        rows = {name: str(con.execute(f"FROM {name}").fetchall()) for (name,) in names}
    return [(name, raw) for name, text in rows.items() for raw in raws if raw in text]


def test_a_saved_dataset_is_masked_and_saving_it_again_changes_nothing(db, cli, caplog):
    call = {"name": "log_in", "arguments": {"password": "swordfish"}}
    goldens = [
        {"id": "1234567", "input": SAID, "expected_tools": [call], "metadata": {"owner": "ann@example.com"}},
        {"scenario": SAID, "turns": [{"role": "user", "content": SAID}]},
    ]
    Path("goldens.json").write_text(json.dumps(goldens))
    for _ in range(2):
        assert "@1 has 2 goldens" in cli("dataset", "save", "shop", "goldens.json", "--db", db).stdout
    assert "Added 0" in cli("dataset", "add", "shop", "goldens.json", "--db", db).stdout
    assert "in 2 goldens are stored masked" in caplog.text
    assert leaks(db) == []
    first, _ = pull_dataset("shop", db=db)
    assert (first.id, first.expected_tools[0].name) == ("1234567", "log_in")


def test_cases_from_a_file_reach_the_judge_masked(db, cli):
    call = {"name": "log_in", "arguments": {"password": "swordfish"}, "result": "ok"}
    row = {"input": SAID, "output": SAID, "retrieval_context": [SAID], "tools_called": [call]}
    Path("cases.jsonl").write_text(json.dumps(row))
    metrics = [f"--metric={name}" for name in ("faithfulness", "task_completion", "injection_followed")]
    with ScriptedModel(agreeable) as model:
        cli("score", "--cases", "cases.jsonl", *metrics, "--judge", "m", "--judge-url", model.base_url, "--db", db)
    assert len(model.requests) == 3
    assert [raw for raw in RAW if raw in json.dumps(model.requests)] == []


def test_the_rules_given_to_init_apply_too():
    spanscore.init(db="app.duckdb", redact="email")
    try:
        assert "[email:" in save_dataset("shop", ["I am ann@example.com"]).goldens[0].input
    finally:
        spanscore.shutdown()


def test_a_run_its_scores_and_a_label_are_masked_and_still_load(db, cli):
    @custom_metric
    def quoting(case):
        raise ValueError(SAID)

    @spanscore.agent
    def app(question):
        if question == "Crash":
            raise ValueError(SAID)
        return SAID

    goldens = [{"input": SAID, "expected_output": f"Not {SAID}"}, {"input": "Crash"}]
    run = evaluate(app, goldens, [quoting, "exact_match"], db=db)
    label = {"case_id": run.attempts[0].case.trace_id, "label": "fail", "metric": "tone", "note": SAID}
    Path("labels.json").write_text(json.dumps([label]))
    cli("label", "labels.json", "--db", db)
    assert leaks(db) == []
    assert Store(db).query("FROM labels WHERE note LIKE 'I am [email:%'").num_rows == 1
    assert [attempt.case.trace_id for attempt in load_run(run.id, db=db).attempts] == [
        attempt.case.trace_id for attempt in run.attempts
    ]


def test_ids_are_masked_alike_from_a_file_a_dataset_and_a_session(db):
    ids = ["4111111111111111", "123-45-6789", KEY]

    @spanscore.agent
    def app(question):
        with spanscore.session(ids[0], user_id=ids[1]):
            return spanscore.tool(lambda: question)()

    goldens = [{"id": one, "input": f"Say {at}", "metadata": {"user_id": one}} for at, one in enumerate(ids)]
    save_dataset("talks", [{"scenario": "Pay", "session_id": ids[0]}], db=db)
    runs = [evaluate(app, given, ["loop_detection"], db=db) for given in (goldens, save_dataset("a", goldens, db=db))]
    runs.append(evaluate(cases=[golden | {"output": "Yes"} for golden in goldens], metrics=["loop_detection"], db=db))
    first, *others = [sorted({attempt.golden_id for attempt in run.attempts}) for run in runs]
    assert (len(first), others) == (3, [first, first])
    assert leaks(db, ids) == []
