"""`spanscore failures`, and the same causes in SQL, in Python and at a webhook."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from spanscore_scorer import ScriptedModel, Selection, Store, cases_of, find_causes, read_blocks, verdicts_by
from spanscore_scorer.failures import varied_cases
from spanscore_scorer.metrics.answers.answer_relevancy import AnswerRelevancy
from spanscore_scorer.results.stored_runs import save_run
from support.failing import score, visit, visits
from support.judge import judge_of
from support.otlp import trace_id
from support.runs import run_of
from support.service import webhook_server
from support.stores import rows, send
from support.traffic import json_rows

TIMES_OUT = 'lookup_order times out, and the reply says "Order … has shipped"'
CRASHES = "The application crashes with \"KeyError: 'price' in row …\""


@pytest.fixture
def store():
    return Store(create=True)


@pytest.fixture
def failures(cli):
    return lambda *args: json_rows(cli("failures", "--format", "jsonl", *args))


def arrive(store, *batches):
    send(store, [span for spans in batches for span in spans])
    score(store)


def test_errors_crashes_and_thumbs_down_are_grouped_alike_in_every_interface(store, cli, failures):
    sizing = {"question": "Which size fits me?", "reply": "See our site.", "feedback": False, "comment": "no help"}
    faults = visits(range(1, 13), "timeout"), visits(range(13, 19), "closed"), visits(range(19, 23), "crash")
    arrive(store, *faults, visits(range(23, 26), **sizing), visits(range(26, 51)))
    in_sql = json_rows(cli("sql", "--format", "jsonl", "SELECT id, title, count FROM failures ORDER BY count DESC"))
    causes = failures()
    assert [(cause["title"], cause["count"], cause["share"], cause["stage"]) for cause in causes] == [
        (TIMES_OUT, 12, 0.24, "tool_execution"),
        (
            'lookup_order fails with "The card ending … is closed", and the reply says "Order … has shipped"',
            *(6, 0.12, "tool_execution"),
        ),
        (CRASHES, 4, 0.08, "application"),
        ('Users give a thumbs-down after asking "Which size fits me?", and write "no help"', 3, 0.06, "feedback"),
    ]
    assert all(cause["low"] < cause["share"] < cause["high"] for cause in causes)
    assert in_sql == [{name: cause[name] for name in ("id", "title", "count")} for cause in causes]
    assert [cause.id for cause in find_causes(store)] == [cause["id"] for cause in causes]

    first, newest_first = causes[0]["id"], [trace_id(n) for n in range(12, 0, -1)]
    assert [case["case_id"] for case in failures(first)] == newest_first
    assert [case.case_id for case in cases_of(store, first)] == newest_first
    assert rows(store, "SELECT count(*) FROM failure_cases WHERE failure_id = ?", first) == [(12,)]
    assert TIMES_OUT in cli("failures").stdout and trace_id(12) in cli("failures", first).stdout

    [later] = failures("--since", causes[3]["first_seen"])
    assert (later["count"], later["share"]) == (3, pytest.approx(3 / 28))
    assert [cause["count"] for cause in failures("--where", "error")] == [4]


def test_a_cause_keeps_its_id_while_it_is_new_growing_gone_and_back(store):
    seen = []
    for start, end, every in [(1, 120, 999), (120, 160, 2), (160, 260, 999), (260, 290, 2)]:
        arrive(store, visits(range(start, end), "closed", every=every))
        seen += [(cause.id, cause.status) for cause in find_causes(store)]
    assert seen == [(seen[0][0], status) for status in ("new", "gone", "back")]

    other = Store(Path("other.duckdb"), create=True)
    arrive(other, visits(range(1, 121), "closed", every=10))
    assert [(cause.id, cause.status) for cause in find_causes(other)] == [(seen[0][0], "steady")]
    arrive(other, visits(range(121, 151), "closed"))
    assert [(cause.id, cause.status) for cause in find_causes(other)] == [(seen[0][0], "growing")]


def test_a_share_is_weighted_by_the_chance_of_being_traced(store, cli):
    send(store, visits(range(1, 11), "timeout", kept="0") + visits(range(11, 21), kept="c"))
    cli("score", "--metric", "error_recovery")
    assert [(cause.count, cause.share) for cause in find_causes(store)] == [(10, pytest.approx(10 / 50))]


def test_a_value_is_named_only_if_a_cause_is_concentrated_in_it_beyond_chance(store, cli, failures):
    def one(n):
        rerank, version = n % 4 == 0, "2" if n > 90 else "1"
        fault = "timeout" if rerank and n % 3 else "crash" if n > 90 and n % 2 else "closed" if n % 7 == 0 else None
        return visit(n, fault, version=version, flags=json.dumps({"rerank": rerank}), region=f"r{n % 5}")

    arrive(store, *map(one, range(1, 121)))
    places = [cause["concentrated_in"] for cause in failures()]
    assert places == ["metadata.flags.rerank = true", "version = 2", None]
    assert {cause["count"] for cause in failures("--where", "metadata->>'$.flags.rerank' = 'true'")} == {20, 1}
    groups = json_rows(cli("trends", "--by", "metadata.flags.rerank", "--format", "jsonl"))
    assert {row["metadata.flags.rerank"] for row in groups} == {"true", "false"}


def test_each_new_cause_is_posted_once_and_again_after_a_refusal(store, cli):
    arrive(store, visits(range(1, 5), "timeout"), visit(5, feedback=False))
    with webhook_server() as hook:
        for _ in range(2):
            cli("failures", "--webhook", hook.url)
        assert [(post["event"], post["title"], post["count"]) for post in hook.posts] == [("cause", TIMES_OUT, 4)]
        arrive(store, visits(range(6, 8), "crash"))
        hook.status = 500
        assert "answered 500" in cli("failures", "--webhook", hook.url, code=2).output
        hook.status = 200
        for _ in range(2):
            cli("failures", "--webhook", hook.url)
    assert [post["title"] for post in hook.posts] == [TIMES_OUT, CRASHES, CRASHES]
    assert f"spanscore failures {hook.posts[-1]['id']}" in hook.posts[-1]["text"]


def test_a_judge_joins_reasons_that_say_the_same_and_words_the_titles(store, cli, failures):
    reasons = {"1": "advertises a credit card", "2": "pushes our loyalty scheme", "3": "is written in French"}
    send(store, [span for n in range(1, 10) for span in visit(n, reply=f"This is reply number {n % 3 + 1}.")])

    def irrelevant(block, blocks):
        return {"verdict": "irrelevant", "why": reasons[block.text[-2]]}

    with ScriptedModel(verdicts_by(irrelevant)) as model:
        score(store, AnswerRelevancy(), judge=judge_of(model))
    before = failures()
    assert [cause["count"] for cause in before] == [3, 3, 3]

    def editor(request):
        blocks = read_blocks(request)
        if blocks[0].tag == "item":
            return json.dumps({"groups": [{"ids": [block.id for block in blocks if "French" not in block.text]}]})
        return json.dumps({"title": "x" * 500 if "French" in blocks[0].text else "The reply sells instead of helping."})

    with ScriptedModel(editor) as model:
        said = cli("failures", "--judge", "test-judge", "--judge-url", model.base_url).stderr
    assert "joined 1 and titled 1" in said and "Left as it was" in said
    joined, french = failures()
    assert (joined["title"], joined["count"]) == ("The reply sells instead of helping", 6)
    assert french in before
    assert [len(failures(cause["id"])) for cause in before if cause != french] == [6, 6]


def test_the_failures_of_a_run_are_grouped_too(store, failures):
    save_run(store, run_of(["FF", "FP", "PP", "XP"], reason="The date is wrong."))
    causes = failures("--run", "latest")
    assert [(cause["title"], cause["count"], cause["share"]) for cause in causes] == [
        ('search fails: "The date is wrong"', 3, 3 / 8),
        ("The application crashes when it times out", 1, 1 / 8),
    ]
    assert len(failures(causes[0]["id"], "--run", "latest")) == 3
    assert failures() == []


def test_a_varied_few_has_the_rare_questions(store):
    rare = visit(21, "timeout", question="Cancel my boots"), visit(22, "timeout", question="Invoice address is wrong")
    arrive(store, visits(range(1, 21), "timeout"), *rare)
    [cause] = find_causes(store)
    assert {trace_id(21), trace_id(22)} < {case.case_id for case in varied_cases(store, cause.id, 3)}


def test_erasing_a_user_takes_their_words_out_of_the_causes(store, cli):
    spans = visit(1, feedback=False, comment="Zanzibar is my home")
    spans[0].attributes["user.id"] = "ana"
    arrive(store, spans, visits(range(2, 5), "timeout"))
    assert "Zanzibar" in cli("failures").stdout
    cli("prune", "--user", "ana")
    tables = ("failures", "failure_rows", "cause_titles")
    assert not any("Zanzibar" in str(rows(store, f"FROM {table}")) for table in tables)
    assert [cause.title for cause in find_causes(store)] == [TIMES_OUT]


def test_bad_input_is_named_and_users_text_stays_text(store, cli):
    assert "No matching case" in cli("failures").stderr
    arrive(store, visits(range(1, 4), "'); DROP TABLE spans; -- \x1b[2J boom"), visit(4, "???", reply=" "))
    assert "DROP TABLE" in (shown := cli("failures").stdout) and "\x1b" not in shown
    cause = find_causes(store, Selection())[0].id
    for args, message in [
        (["nope"], "no cause has the id 'nope'"),
        ([cause, "--where", "false"], "has no case in the chosen traffic"),
        (["--where", "colour = 1"], "colour"),
        (["--since", "soon"], "soon"),
        (["--run", "nightly"], "nightly"),
        (["--webhook", "hooks"], "must look like"),
        (["--run", "latest", "--since", "1d"], "not for --run"),
    ]:
        assert message in cli("failures", *args, code=2).output


def test_planted_causes_in_varied_words_are_found():
    """Over the three domains together. The benchmark holds each to the targets, on more traffic."""
    benchmark = Path(__file__).parents[2] / "benchmarks" / "failure_causes.py"
    command = [sys.executable, benchmark, "accuracy", "--traces", "600", "--batches", "2"]
    printed = subprocess.run(command, capture_output=True, text=True)
    domains = re.findall(r"(\d+) causes, (\d+) groups, ([\d.]+)%", printed.stdout)
    assert len(domains) == 3, printed.stderr
    causes, groups, at_home = (sum(map(float, column)) for column in zip(*domains, strict=True))
    assert groups <= 1.6 * causes and at_home / 3 >= 95, printed.stdout
