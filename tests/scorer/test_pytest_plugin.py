import sys

import pytest

import spanscore
from spanscore.errors import SpanscoreError
from spanscore_scorer import Faithfulness, Golden, evaluate, load_run, save_dataset
from spanscore_scorer.gating.decision import gate
from spanscore_scorer.testing import assertion
from spanscore_scorer.testing.assertion import assert_test

SUITE = """
import pytest, spanscore
from spanscore_scorer import ToolCorrectness
from spanscore_scorer.testing.assertion import assert_test

@spanscore.tool
def cancel(): return "done"

def app(question):
    return cancel()

def check(golden, **options):
    assert_test(golden, [ToolCorrectness()], app=app, **options)
"""
GOLDENS = [
    {"id": "cancel", "input": "Cancel it", "expected_tools": ["cancel"]},
    {"id": "refund", "input": "Refund it", "expected_tools": ["refund"]},
    {"id": "stop", "input": "Stop it", "expected_tools": ["cancel"]},
]
EACH_GOLDEN = f"""
@pytest.mark.goldens({GOLDENS})
def test_app(golden):
    check(golden, repeats=2)
"""


@pytest.fixture(autouse=True)
def modules_are_kept(monkeypatch):
    """pytester forgets what was imported since it was set up, and compiled modules cannot be loaded twice."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot", _Kept)


@pytest.fixture
def session(pytester, monkeypatch):
    """Runs pytest on these tests with no other plugin than ours, which is loaded by its entry point."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(tests, *options, runner=pytester.runpytest_inprocess):
        pytester.makepyfile(test_suite=SUITE + tests)
        return runner("-p", "spanscore", "--import-mode=importlib", *options)

    return run


class _Kept:
    def __init__(self, preserve=None):
        pass

    def restore(self):
        sys.modules.pop("test_suite", None)


def test_workers_make_one_stored_run_that_can_be_gated(session, pytester):
    options = ["-p", "xdist", "-n", "2", "--spanscore-name", "ci"]
    result = session(EACH_GOLDEN, *options, runner=pytester.runpytest_subprocess)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        ["*test_app?refund?*", "*stage tool choice*refund*", "spanscore: run *4 of 6 attempts*"]
    )
    run = load_run("ci")
    assert run.pass_shares() == {
        f"test_suite.py::test_app[{name}]": name != "refund" for name in ("cancel", "refund", "stop")
    }
    assert gate(min_pass_rate=0.6).run_id == run.id
    assert gate(run, min_pass_rate=0.6)

    session(EACH_GOLDEN)
    assert gate(baseline="ci")


@pytest.mark.parametrize(
    ("tests", "options"),
    [
        (EACH_GOLDEN, ["-x"]),
        (EACH_GOLDEN.replace("    check", "    assert golden.id != 'refund'\n    check"), []),
        (EACH_GOLDEN + "def test_mistyped(): check('Hi', repeats=0)", []),
        (EACH_GOLDEN + "def test_own_call(): assert_test({'output': 1 / 0})", []),
        (f"def test_all():\n    for golden in {GOLDENS}:\n        check(golden)", []),
    ],
    ids=["stopped early", "failed before scoring", "scoring broke off", "crashed before assert_test", "ended a loop"],
)
def test_a_session_that_left_goldens_unscored_passes_no_gate(session, tests, options):
    session(tests, *options).stdout.fnmatch_lines(["spanscore: the run is incomplete*"])
    assert [check.name for check in gate(min_pass_rate=0).checks if check.verdict == "fail"] == ["complete"]


@pytest.mark.parametrize(
    "tests",
    [
        "import absent_module",
        EACH_GOLDEN.replace("    check", "    pytest.skip('no key')\n    check"),
        EACH_GOLDEN.replace("    check", "    pytest.exit('stopped')\n    check"),
        EACH_GOLDEN + "@pytest.fixture(autouse=True)\ndef database(): raise OSError",
    ],
    ids=["not collected", "all skipped", "interrupted", "not set up"],
)
def test_a_session_that_scored_nothing_does_not_leave_an_older_run_as_the_latest(session, tests):
    evaluate(cases=[{"output": "Hi", "expected_output": "Hi"}], metrics=["exact_match"]).save_baseline("base.json")
    session(tests).stdout.fnmatch_lines(["spanscore: no test was scored*"])
    [check] = gate(metric_minimums={"exact_match": 0}, baseline="base.json").checks
    assert check.message.startswith("the run is empty")


def test_a_loop_of_subtests_goes_on_and_so_is_complete(session):
    session(f"def test_all(subtests):\n    for golden in {GOLDENS}:\n        with subtests.test(): check(golden)")
    assert gate(min_pass_rate=2 / 3)


def test_a_session_that_stopped_before_our_tests_began_passes_no_gate(session, pytester):
    evaluate(cases=[{"output": "Hi", "expected_output": "Hi"}], metrics=["exact_match"])
    pytester.makepyfile(test_first="def test_other(): assert False")
    session(EACH_GOLDEN, "-x").assert_outcomes(failed=1)
    assert not gate(min_pass_rate=0)


def test_a_test_that_was_only_checked_for_loops_is_no_pass_in_the_sessions_run(session):
    tests = "def test_vague(): assert_test('2 + 2?', app=spanscore.agent(lambda _: 'I cannot help.'))"
    session(EACH_GOLDEN + tests).assert_outcomes(passed=2, failed=2)
    assert [one.outcome for one in load_run().by_golden()["test_suite.py::test_vague"]] == ["unchecked"]


def test_tests_with_a_judge_on_different_ports_share_one_metric(session):
    tests = """
from spanscore_scorer import Judge
from spanscore_scorer.judging.scripted import verdicts_by
from spanscore_scorer.scripted import ScriptedModel

def test_twice():
    rule = verdicts_by(lambda *_: "relevant")
    with ScriptedModel(rule) as first, ScriptedModel(rule) as second:
        for model in (first, second):
            judge = Judge("m", base_url=model.base_url)
            assert_test({"input": "Why?", "output": "Because."}, ["answer_relevancy"], judge=judge)
"""
    session(tests).assert_outcomes(passed=1)
    assert load_run().counts("answer_relevancy") == {"passed": 2}


def test_tests_may_differ_in_their_metrics_and_settings(session, pytester):
    tests = """
CASE = {"input": "Hi", "actual_output": "Hello", "expected_output": "Hello", "tools_called": [], "expected_tools": []}
def test_strict(): assert_test(CASE, [ToolCorrectness()])
def test_loose():
    assert_test(CASE, [ToolCorrectness(mode="recall")])
    assert_test(CASE, ["exact_match"])
"""
    pytester.makepyfile(test_unrelated="def test_other(): assert False")
    session(tests).assert_outcomes(passed=2, failed=1)
    result = gate(min_pass_rate=1)
    assert (result.verdict, len(result.goldens)) == ("pass", 3)
    assert [(rate.passed, rate.not_applicable) for rate in result.rates[1:]] == [(1, 2)] * 3


def test_a_crash_counts_only_against_the_metrics_of_its_test(session):
    session(EACH_GOLDEN + "def test_crash(): assert_test('Hi', ['loop_detection'], app=lambda question: 1 / 0)")
    run = load_run()
    assert (run.counts("loop_detection")["crashed"], run.counts("tool_correctness")["crashed"]) == (1, 0)


def test_goldens_come_from_a_file_beside_the_test_or_a_dataset(session, pytester):
    pytester.makefile(".csv", goldens="input,expected_tools\nCancel it,cancel")
    save_dataset("support", GOLDENS)
    tests = """
@pytest.mark.goldens("goldens.csv")
def test_file(golden): assert golden.input == "Cancel it"
@pytest.mark.goldens(dataset="support")
def test_dataset(golden): assert golden.id
"""
    session(tests).assert_outcomes(passed=4)


@pytest.mark.parametrize(("source", "told"), [("[]", "*there are no goldens*"), ("'absent.csv'", "*absent.csv*")])
def test_having_no_goldens_is_an_error_not_a_skip(session, source, told):
    result = session(f"@pytest.mark.goldens({source})\ndef test_app(golden): pass")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([told])


def test_the_plugin_loads_nothing_and_writes_nothing_when_unused(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("spanscore")
            assert not {"spanscore", "spanscore_collector", "msgspec", "pydantic", "duckdb"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess("--disable-plugin-autoload", "-p", "spanscore").assert_outcomes(passed=1)
    assert not list(pytester.path.glob("spanscore*"))


class TestAssertTest:
    @pytest.fixture(autouse=True)
    def outside_this_session(self, monkeypatch):
        monkeypatch.setattr(assertion, "gatherers", [])

    def test_a_ready_made_case_fails_with_every_reason(self):
        case = {
            "input": "How long do refunds take?",
            "actual_output": "Refunds take 9 days.",
            "retrieval_context": ["Refunds take 5 days."],
            "expected_output": "Refunds take 5 days.",
        }
        assert_test({**case, "actual_output": "Refunds take 5 days."}, [Faithfulness()])
        with pytest.raises(AssertionError, match=r"(?s)stage generation\] faithfulness: .*9 days.*also exact_match"):
            assert_test(case, [Faithfulness(), "exact_match"])

    def test_a_case_that_nothing_could_check_fails(self):
        with pytest.raises(AssertionError, match="no metric applied"):
            assert_test({"input": "Hi", "output": "Hello"}, ["tool_correctness"])

    def test_an_answer_that_was_only_checked_for_loops_fails(self):
        with pytest.raises(AssertionError, match="only loop_detection applied"):
            assert_test(Golden(input="2 + 2?", expected_output="4"), app=spanscore.agent(lambda _: "I cannot help."))

    def test_a_share_of_the_repeats_may_be_enough(self):
        def try_three(minimum):
            answers, golden = iter("aab"), Golden(input="?", expected_output="a")
            assert_test(golden, ["exact_match"], app=lambda _: next(answers), repeats=3, min_pass_rate=minimum)

        try_three(2 / 3)
        with pytest.raises(AssertionError, match="passed 2 of 3"):
            try_three(0.7)

    def test_a_golden_needs_an_application(self):
        with pytest.raises(SpanscoreError, match="app="):
            assert_test(Golden(input="Hi"), ["faithfulness"])
