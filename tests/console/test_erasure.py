"""`prune --user` reaches the copies of a person's text that scoring, labelling and runs have made."""

import asyncio
from pathlib import Path

from spanscore_collector.store import Store
from spanscore_collector.store.maintenance.prune import prune
from spanscore_scorer import custom_metric
from spanscore_scorer.engine import start_engine
from spanscore_scorer.result import errored
from spanscore_scorer.scoring.due import Due
from support.otlp import chat_span
from support.service import write_config
from support.serving import serve
from support.stores import rows, send


def quoting(word):
    return [path.name for path in Path().rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def add_traffic(store):
    owner = {"user.id": "leaver", "gen_ai.conversation.id": "talk"}
    send(store, [chat_span("CANARY?", "CANARY.", trace=1, attributes=owner), chat_span("Other?", trace=2)])


def test_erasing_a_user_reaches_runs_on_their_goldens_and_cases_submitted_in_their_name(cli, monkeypatch):
    store = Store(write_config(Path.cwd()), create=True)
    add_traffic(store)
    monkeypatch.syspath_prepend(Path.cwd())
    Path("erasure_app.py").write_text("def answer(question):\n    return question\n")
    cli("dataset", "add", "seen", "--where", "true")
    cli("run", "erasure_app:answer", "--dataset", "seen", "--metric", "loop_detection")
    cases = [
        {"output": "CANARY", "expected_output": "No.", "user_id": "leaver"},
        {"output": "CANARY", "expected_output": "No.", "session_id": "talk"},
        {"output": "Other", "expected_output": "No.", "user_id": "stayer"},
    ]
    with serve(store.path, "--no-grpc") as collector:
        run = collector.client.post("/api/v1/runs", json={"collection": "exact", "cases": cases}).json()
        assert collector.client.get(f"/api/v1/runs/{run['id']}?wait=30").json()["status"] == "done"
    assert quoting("CANARY")
    cli("prune", "--user", "leaver")
    assert quoting("CANARY") == []
    assert rows(store, "SELECT output FROM attempts ORDER BY 1") == [("Other",), ("Other?",)]
    assert rows(store, "SELECT count(*) FROM traces") == [(2,)]


def test_a_score_that_was_being_made_during_the_erasure_is_not_saved():
    store = Store(create=True)
    add_traffic(store)

    @custom_metric
    def slow(case):
        prune(store, users=["leaver"])
        return errored(f"It said {case.output}")

    async def work():
        async with start_engine([slow]) as engine:
            return [scores async for scores in Due(store).score(engine)]

    asyncio.run(work())
    assert rows(store, "SELECT count(*) FROM scores") == [(1,)]
    assert quoting("CANARY") == []
