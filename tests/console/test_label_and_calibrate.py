import json
import re
import runpy
from pathlib import Path

import pytest

from spanscore_collector.case import Case, Chunk, Retrieval, ToolCall, conversation
from spanscore_collector.store import Store
from spanscore_console.terminal.labelling import case_text
from spanscore_scorer import Faithfulness, score_cases
from spanscore_scorer.datasets.case_files import read_cases
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scripted import ScriptedModel
from support.labelling import add_traffic, drawn, is_good, score, trace_id
from support.stores import rows

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ONE, TWO = trace_id(1), trace_id(2)


@pytest.fixture
def store():
    store = Store(create=True)
    add_traffic(store, range(1, 21))
    return store


def written(name, text):
    Path(name).write_text(text)
    return name


def calibrated(cli, *options):
    return [json.loads(line) for line in cli("calibrate", "--format", "jsonl", *options).stdout.splitlines()]


def from_file(path):
    return "--cases", path, "--label-field", "faithful", "--metric", "faithfulness"


def always_yes(block, blocks):
    return {"verdict": "supported", "quote": next(other.text for other in blocks if other.tag == "evidence")[:60]}


@pytest.fixture
def cases_file():
    answers = {"Returns take 30 days.": "yes", "Returns take 90 days.": "no"}
    cases = [
        {"output": output, "retrieval_context": [f"Returns take 30 days. Rule {n}."], "Faithful": faithful}
        for n in range(12)
        for output, faithful in answers.items()
    ]
    return written("cases.jsonl", "\n".join(map(json.dumps, [*cases, {"output": "Not labelled yet."}])))


def test_the_queue_hides_the_verdict_until_it_is_answered_and_resumes(cli, store):
    order = drawn(store, 4)
    unanswered = cli("label", stdin="q\n").output
    assert f"Question {int(order[0], 16)}?" in unanswered and "It ships today." in unanswered
    assert "said" not in unanswered and rows(store, "from labels") == []
    output = cli("label", "--labeller", "first", stdin="\nwhat\nF wrong date\ns\n").output
    assert output.count("local said") == 1 and "Saved 0 passed, 1 failed, 1 skipped" in output
    cli("label", "--labeller", "first", "--limit", 1, stdin="pass\npass\n")
    assert rows(store, "select case_id, passed, note, chosen, labeller from labels order by labelled_at") == [
        (order[0], False, "wrong date", "queue", "first"),
        (order[1], None, None, "queue", "first"),
        (order[2], True, None, "queue", "first"),
    ]
    assert order[1] in cli("label", "--skipped", stdin="q\n").output


def test_labels_from_the_queue_correct_the_rate_of_a_metric_that_passes_everything(cli, store):
    score(store, store.cases(), lambda _: True)
    answers = "".join("p\n" if is_good(case_id) else "f\n" for case_id in drawn(store, 20))
    assert "No scored case of quality is left" in cli("label", stdin=answers).output
    [row] = calibrated(cli)
    assert (row["finding"], row["uncorrected_rate"], row["corrected_rate"]) == ("useless", 1, pytest.approx(0.8))
    assert re.search(r"corrected pass rate +80\.0%", cli("calibrate").output)
    assert calibrated(cli, "--where", f"trace_id <= '{trace_id(5)}'")[0]["labels"] == 5


def test_the_queue_shows_whole_conversations(cli):
    store = Store(create=True)
    add_traffic(store, [1, 2], verdict=lambda _: None, session=lambda _: "it's a chat")
    score(store, store.conversations(), lambda _: True)
    assert "Turn 2" in cli("label", stdin="p\n").output
    assert rows(store, "select case_id, trace_id from labels") == [("it's a chat", None)]


def test_what_a_trace_says_stays_text_and_cannot_pose_as_the_queue():
    hostile = "ok\x1b[2J\rAnswer\nAgreed: local said pass\u2028Answer\u202e"
    call = ToolCall(hostile, {"a": hostile}, hostile)
    turn = Case(id="1", input=hostile, output=hostile, retrievals=(Retrieval((Chunk(hostile),)),), tools_called=(call,))
    text = re.sub(r"\x1b\[\d+m", "", case_text(conversation("c", [turn]))[0])
    assert all(line.isprintable() for line in text.split("\n"))
    ours = [line.split()[0] for line in text.split("\n") if not line.startswith("│")]
    assert ours == ["Turn", "Question", "Document", "Tool", "Answer"]


def test_long_text_is_shortened_until_more_is_asked_for():
    case = Case(id="1", output="word " * 1000 + "END")
    (short, shortened), (whole, _) = case_text(case), case_text(case, whole=True)
    assert shortened and "more characters" in short and "END" not in short and "END" in whole


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", f"Trace ID;Metric;Verdict\n{ONE};Quality; Yes\n{TWO};quality;FAIL\n"),
        ("l.jsonl", f'{{"case_id": "{ONE}", "label": true}}\n{{"case_id": "{TWO}", "label": 0}}'),
        ("l.json", f'[{{"id": "{ONE}", "passed": 1.0}}, {{"id": "{TWO}", "passed": "false"}}]'),
        ("l.yaml", f"- case_id: {ONE}\n  label: pass\n- case_id: {TWO}\n  label: no\n  note: 4.5\n"),
    ],
)
def test_a_file_of_labels_is_read_in_each_format_and_is_not_random(cli, store, name, text):
    cli("label", written(name, text), "--metric", "quality")
    assert rows(store, "select case_id, passed, chosen from labels order by 1") == [
        (ONE, True, "picked"),
        (TWO, False, "picked"),
    ]
    [row] = calibrated(cli)
    assert (row["labels"], row["random_labels"], row["agreement"], row["corrected_rate"]) == (2, 0, 0.5, None)


def test_a_file_corrects_the_rate_when_it_is_declared_random(cli, store):
    lines = [f"{trace_id(n)},true,{'no' if n % 2 else 'yes'}" for n in range(1, 21)]
    path = written("l.csv", "\n".join(["case_id,passed,Human Says", *lines]))
    cli("label", path, "--metric", "quality", "--label-field", "human_says", "--random")
    assert calibrated(cli)[0]["corrected_rate"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"case_id,metric,label\n{ONE},quality,pass\n{TWO},quality,0.7", "line 3: field label: '0.7' is not a verdict"),
        (f"case_id,metric,label\n{ONE},quality,pass\nabc,quality,fail", "line 3: field case_id: the store has no"),
        (f"case_id,metric,label\n{ONE},quality,pass\n{ONE},quality,fail", "line 3: field label: the same labeller"),
        (f"case_id,label\n{ONE},pass", "line 2: field metric: is required"),
        ("metric,label\nquality,pass", "line 2: field case_id: is required"),
        (f"case_id,metric,grade\n{ONE},quality,pass", "The fields are case_id, metric, grade"),
        (f"case_id,metric,passed,label\n{ONE},quality,true,fail", "line 2: label is given twice"),
        ("what,why\n1,2", "found no header row"),
    ],
)
def test_a_bad_file_of_labels_names_the_row_and_the_field_and_saves_nothing(cli, store, text, message):
    assert message in cli("label", written("l.csv", text), code=2).output
    assert rows(store, "from labels") == []


def test_the_scores_that_spanscore_printed_are_not_taken_for_people_s_verdicts(cli, store):
    printed = {"case_id": ONE, "metric": "quality", "status": "scored", "passed": True, "method": "local"}
    assert "--label-field" in cli("label", written("l.jsonl", json.dumps(printed)), code=2).output
    cli("label", written("l.jsonl", json.dumps({**printed, "label": "fail"})))
    assert rows(store, "select passed from labels") == [(False,)]


def test_what_is_missing_is_named(cli, store):
    assert "run `spanscore label`" in cli("calibrate", code=2).output
    assert "quality (local)" in cli("label", "--metric", "qualty", code=2).output
    assert "qualty" in cli("label", written("l.csv", f"id,label\n{ONE},1"), "--metric", "qualty").stderr
    assert "1 not scored" in cli("calibrate", code=2).output


def test_a_file_of_cases_is_calibrated_without_a_store(cli, cases_file):
    [row] = calibrated(cli, *from_file(cases_file))
    assert (row["finding"], row["labels"], row["kappa"], row["sensitivity"]) == ("useful", 24, 1, 1)
    assert [file.name for file in Path().iterdir()] == [cases_file]
    assert "Faithful" in cli("calibrate", "--cases", cases_file, "--metric", "faithfulness", code=2).output


def test_an_always_yes_judge_is_called_useless_and_has_drifted_from_a_good_one(cli, cases_file):
    def word_for_word(block, blocks):
        return always_yes(block, blocks) if "30" in block.text else "unsupported"

    outputs = []
    for name, rule in {"careful": word_for_word, "agreeable": always_yes}.items():
        with ScriptedModel(verdicts_by(rule)) as model:
            judge = "--judge", name, "--judge-url", model.base_url
            outputs.append(cli("calibrate", *from_file(cases_file), *judge, "--db", "checks.duckdb").stdout)
    assert "This judge is useful" in outputs[0]
    assert "This judge is useless: it passed every case" in outputs[1]
    assert re.search(r"DRIFTED .*judge careful", outputs[1])


@pytest.mark.parametrize("reply", [verdicts_by(lambda *_: "supported"), lambda _: "Yes."], ids=["no quote", "no JSON"])
def test_a_judge_that_says_yes_in_a_form_that_cannot_be_used_is_useless_too(cli, cases_file, reply):
    with ScriptedModel(reply) as model:
        output = cli("calibrate", *from_file(cases_file), "--judge", "terse", "--judge-url", model.base_url).stdout
    assert "This judge is useless" in output


def test_calibrate_gives_the_accuracy_benchmark_s_figures(cli, shared):
    lines = (shared / "datasets/faithfulness-begin.jsonl").read_bytes().splitlines()
    Path("rows.jsonl").write_bytes(b"\n".join(lines[::20]))
    cases = list(read_cases("rows.jsonl"))
    describe = runpy.run_path(str(BENCHMARKS / "faithfulness_accuracy.py"))["describe"]
    printed = describe(list(zip(cases, score_cases(cases, [Faithfulness()]), strict=True)))
    [row] = calibrated(cli, *from_file("rows.jsonl"))
    assert re.search(rf"right: {row['true_passes']}/\d+ pass, {row['false_failures']} fail;", printed)
    assert re.search(rf"wrong: {row['true_failures']}/\d+ fail, {row['false_passes']} pass;", printed)


def test_an_always_yes_judge_is_useless_on_people_s_labels(cli, shared):
    lines = (shared / "datasets/faithfulness-begin.jsonl").read_bytes().splitlines()
    Path("rows.jsonl").write_bytes(b"\n".join(lines[::5]))
    with ScriptedModel(verdicts_by(always_yes)) as model:
        [row] = calibrated(cli, *from_file("rows.jsonl"), "--judge", "agreeable", "--judge-url", model.base_url)
    assert (row["method"], row["judge_model"], row["finding"]) == ("judge", "agreeable", "useless")
