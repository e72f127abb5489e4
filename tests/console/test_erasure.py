"""`prune --user` reaches the copies of a person's text that scoring, labelling and runs have made."""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

import pytest

from spanscore_collector.store import Store
from spanscore_collector.store.maintenance.prune import prune
from spanscore_scorer import custom_metric, evaluate
from spanscore_scorer.engine import start_engine
from spanscore_scorer.result import errored
from spanscore_scorer.scoring.due import Due
from support.otlp import as_protobuf, chat_span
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


def import_as_users(cli, users, *options):
    spans = [chat_span(trace=number, attributes={"user.id": user}) for number, user in enumerate(users, 1)]
    Path("sent.pb").write_bytes(as_protobuf(spans))
    cli("import", "sent.pb", *options)


@pytest.mark.parametrize(("rule", "pattern"), [("email", "bob{}@example.com"), ("phone", "+1 415 555 {:04}")])
def test_masked_users_stay_distinct_and_are_erased_by_their_real_ids(cli, rule, pattern):
    users = [pattern.format(number) for number in range(2000)]
    import_as_users(cli, users, "--redact", rule)
    stored = dict(rows(Store(), "SELECT user_id, trace_id FROM traces"))
    assert (len(stored), stored.keys() & users) == (2000, set())
    assert "Erased 1 traces" in cli("prune", "--user", users[7]).stdout
    assert set(stored.values()) - {one for (one,) in rows(Store(), "SELECT trace_id FROM traces")} == {f"{8:032x}"}


@pytest.mark.parametrize(
    ("user", "tag"), [("bob@example.com", "[email:bf768bfdaa86]"), ("+1 415 555 0107", "[phone:d8f6]")]
)
def test_a_user_whom_the_first_release_masked_is_erased_by_their_real_id(cli, user, tag):
    send(Store(create=True), [chat_span("CANARY", attributes={"user.id": tag}), chat_span(trace=2)])
    may_be_shared = f"stored {user!r} as {tag}" in cli("prune", "--user", user).stderr
    assert may_be_shared == tag.startswith("[phone")
    assert quoting("CANARY") == []
    assert rows(Store(), "SELECT count(*) FROM traces") == [(1,)]


def test_later_turns_go_with_their_user_after_the_turn_that_named_them_has_aged_out(cli):
    store, talk = Store(create=True), {"gen_ai.conversation.id": "talk"}
    add_traffic(store)
    send(store, [chat_span("As I said, CANARY.", trace=3, attributes=talk, start_ns=time.time_ns())])
    assert "Erased 2 traces" in cli("prune", "--older-than", "1h").stdout
    assert quoting("leaver") == []
    assert "Erased 1 traces" in cli("prune", "--user", "leaver").stdout
    assert quoting("CANARY") == []


def test_a_killed_backup_is_erased_and_the_finished_copies_are_named(cli):
    add_traffic(Store(create=True))
    kill = "import os; os.fsync = lambda _: os._exit(9); from spanscore_console.cli import main; main()"
    Store().drain()
    assert subprocess.run([sys.executable, "-c", kill, "backup", "far/away/killed.duckdb"]).returncode == 9
    assert "killed.duckdb" in quoting("CANARY")
    cli("score", "--metric", "loop_detection")
    for command in ["backup", "whole.duckdb"], ["export", "lake"], ["report", "-o", "a.html"], ["backup", "deleted"]:
        cli(*command)
    Path("deleted").unlink()
    evaluate(cases=[{"input": "Hello", "tools_called": []}], metrics=["loop_detection"])
    cli("gate", "--min-pass-rate", "0", "--junit", "gate.xml", "--markdown", "gate.md")
    named = [line.split(maxsplit=1) for line in cli("prune", "--user", "leaver").stderr.splitlines()[1:]]
    assert [(kind, Path(path).name) for kind, path in named] == [
        ("backup", "whole.duckdb"),
        ("export", "lake"),
        ("report", "a.html"),
        ("report", "gate.xml"),
        ("report", "gate.md"),
    ]
    assert list(Path("far/away").iterdir()) == []


@pytest.mark.parametrize("pattern", ["123-45-{:04}", "al?token=pw{}x"])
def test_users_whose_ids_are_masked_by_default_stay_distinct_and_are_erased_by_their_real_ids(cli, pattern):
    users = [pattern.format(number) for number in range(1, 600)] + ["4111111111111111"]
    import_as_users(cli, users)
    stored = {user for (user,) in rows(Store(), "SELECT user_id FROM traces")}
    assert (len(stored), stored & {*users}) == (600, set())
    assert "Erased 2 traces" in cli("prune", "--user", users[7], "--user", users[-1]).stdout


def test_the_ids_of_a_submitted_case_are_masked_and_it_is_erased_by_the_real_ones(cli):
    store, card = Store(write_config(Path.cwd()), create=True), "4111111111111111"
    ids = [{"user_id": card, "golden_id": card}, {"session_id": "123-45-6789", "id": "123-45-6789"}]
    cases = [{"output": "CANARY", "expected_output": "No.", **one} for one in ids]
    with serve(store.path, "--no-grpc") as collector:
        run = collector.client.post("/api/v1/runs", json={"collection": "exact", "cases": cases}).json()
        assert collector.client.get(f"/api/v1/runs/{run['id']}?wait=30").json()["status"] == "done"
    assert quoting(card) + quoting("123-45-6789") == []
    cli("prune", "--user", card)
    cli("prune", "--session", "123-45-6789")
    assert quoting("CANARY") == []
