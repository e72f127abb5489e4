import json
from pathlib import Path

import msgspec
import pytest
from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Store
from spanscore_scorer import AnswerRelevancy, ErrorRecovery, LoopDetection, RegexMatch, ToolCorrectness, evaluate
from spanscore_scorer.gating.decision import GateResult, gate
from spanscore_scorer.judging.scripted import read_blocks, verdicts_by
from spanscore_scorer.results.stored_runs import save_run
from spanscore_scorer.scripted import Failure, ScriptedModel
from support.judge import judge_of
from support.runs import AsTold, run_of

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"


def objections(result):
    return [(check.name, check.metric, check.verdict) for check in result.checks if check.verdict != "pass"]


class TestMinimums:
    @pytest.mark.parametrize(("passed", "total", "minimum"), [(9, 10, 0.9), (57, 100, 0.57), (3, 10, 1 - 0.7)])
    def test_a_rate_exactly_at_the_minimum_passes_and_one_case_fewer_fails(self, passed, total, minimum):
        run_of("P" * passed + "F" * (total - passed)).assert_pass_rate(minimum)
        with pytest.raises(AssertionError):
            run_of("P" * (passed - 1) + "F" * (total - passed + 1)).assert_pass_rate(minimum)

    @pytest.mark.parametrize("minimum", [90, -0.1, 1.01, float("nan"), "0.9", True, None])
    def test_a_minimum_that_is_no_share_is_refused(self, minimum):
        for metric in (None, "search"):
            with pytest.raises(SpanscoreError, match=r"from 0 to 1|give a minimum"):
                run_of("P").assert_pass_rate(minimum, metric)

    def test_a_gate_with_nothing_to_check_is_refused(self):
        with pytest.raises(SpanscoreError, match="give a minimum"):
            gate(run_of("P"), metric_minimums={})

    def test_a_metric_has_its_own_minimum_over_the_cases_to_which_it_applies(self):
        run = run_of(["P P", "F P", "F -", "P -"])
        run.assert_pass_rate(1, "answer")
        result = gate(run, min_pass_rate=0.5, metric_minimums={"search": 0.6, "answer": 1})
        assert objections(result) == [("minimum", "search", "fail")]
        with pytest.raises(SpanscoreError, match="no metric 'serch'"):
            run.assert_pass_rate(0.5, "serch")

    def test_the_failure_text_names_input_reason_stage_and_trace(self):
        with pytest.raises(AssertionError) as failure:
            run_of(["P P", "F F", "P F", "X X"]).assert_pass_rate(0.9)
        text = str(failure.value)
        assert "pass rate 25.0% (1 of 4;" in text
        assert '"question g1" (golden g1): passed 0 of 1\n    [stage retrieval] search: search says no\n' in text
        assert f"[stage generation] answer: answer says no\n    trace {2:032x}" in text
        assert "retrieval (1), generation (1), crash or time-out (1)" in text

    def test_a_result_is_true_only_if_it_passed_and_is_plain_data(self):
        result = gate(run_of(["FFF", "PPP"]), baseline=run_of(["PPP", "PFP"]), min_pass_rate=0.9)
        assert not result
        assert gate(run_of("P"), min_pass_rate=1)
        assert msgspec.convert(json.loads(msgspec.json.encode(result)), GateResult) == result


class TestNothingPassesByAccident:
    @pytest.mark.parametrize(
        ("goldens", "objection"),
        [
            ([], ("complete", None)),
            (["P", "E"], ("scored", "search")),
            (["P", "N"], ("scored", "search")),
            (["P", "T"], ("scored", "search")),
            (["P P", "F E"], ("scored", "answer")),
            (["P -", "P -"], ("applies", "answer")),
        ],
    )
    def test_an_unsound_run_fails_even_a_minimum_of_zero(self, goldens, objection):
        assert (*objection, "fail") in objections(gate(run_of(goldens), min_pass_rate=0))

    def test_a_judge_that_fails_on_the_bad_half_shows_five_unscored(self):
        def reply(request):
            bad = any("nonsense" in block.text for block in read_blocks(request))
            return Failure(400) if bad else verdicts_by(lambda *_: "relevant")(request)

        cases = [{"input": f"Question {n}?", "output": "Some nonsense." if n < 5 else "The answer."} for n in range(10)]
        with ScriptedModel(reply) as model:
            run = evaluate(cases=cases, metrics=[AnswerRelevancy()], judge=judge_of(model))
        result = gate(run, min_pass_rate=0.5)
        assert (result.verdict, result.rates[1].rate, result.rates[1].errors) == ("fail", 1, 5)
        assert "5 of 10 attempts unscored" in str(result)

    def test_allowed_errors_still_count_against_the_rate(self):
        run = run_of("P" * 9 + "E")
        assert gate(run, min_pass_rate=0.9, max_unscored=0.1)
        assert objections(gate(run, min_pass_rate=0.95, max_unscored=0.1)) == [("minimum", None, "fail")]
        assert objections(gate(run, min_pass_rate=0.9, max_unscored=0.05)) == [("scored", "search", "fail")]

    def test_a_crash_is_an_ordinary_failure(self):
        assert gate(run_of("PPPX"), min_pass_rate=0.75, metric_minimums={"search": 0.75})
        assert not gate(run_of("PPPX"), metric_minimums={"search": 0.8})

    def test_a_crash_does_not_hide_that_a_metric_applied_to_nothing(self):
        assert objections(gate(run_of(["P -", "X X"]), min_pass_rate=0.5)) == [("applies", "answer", "fail")]

    def test_a_case_that_no_metric_applied_to_is_no_pass(self):
        assert not gate(run_of("P-"), min_pass_rate=0.6)

    def test_a_metric_that_nobody_named_may_apply_to_nothing_unless_it_has_a_minimum(self):
        run = run_of(["P -"], requested=False)
        assert gate(run, min_pass_rate=1)
        assert not gate(run, metric_minimums={"answer": 0})
        assert not gate(run_of(["- -"], requested=False), min_pass_rate=0)

    def test_default_metrics_that_checked_only_for_loops_pass_no_gate(self):
        case = {"input": "2 + 2?", "output": "Sorry, I cannot help.", "expected_output": "4", "tools_called": []}
        assert objections(gate(evaluate(cases=[case]), min_pass_rate=0.9)) == [("applies", None, "fail")]
        result = gate(evaluate(cases=[{**case, "expected_tools": []}]), min_pass_rate=0.9)
        assert result.passed
        assert "no default metric reads the expected_output of 1 golden" in str(result)

    def test_error_recovery_need_not_apply_to_a_healthy_run(self):
        cases = [{"input": "Hi", "output": "Hello", "tools_called": ["greet"]}]
        assert gate(evaluate(cases=cases, metrics=[LoopDetection(), ErrorRecovery()]), min_pass_rate=1)

    def test_a_run_with_attempts_gone_neither_passes_nor_is_a_baseline(self):
        whole = run_of("PPPF")
        pruned = structs.replace(whole, attempts=whole.attempts[:3])
        assert objections(gate(pruned, min_pass_rate=0.5)) == [("complete", None, "fail")]
        with pytest.raises(SpanscoreError, match="3 of its 4 attempts"):
            gate(run_of("PPPF"), baseline=pruned)


class TestBaselines:
    @pytest.mark.parametrize(
        ("goldens", "repeats", "broken", "tolerance", "verdict"),
        [
            (1, 1, 0, 0.05, "pass"),
            (10, 1, 0, 0, "pass"),
            (10, 1, 1, 0.05, "inconclusive"),
            (10, 1, 4, 0.05, "fail"),
            (10, 3, 1, 0.05, "fail"),
            (1, 3, 1, 0.05, "fail"),
            (20, 3, 1, 0.05, "pass"),
            (20, 3, 1, 0, "fail"),
        ],
    )
    def test_verdicts_on_small_deterministic_suites(self, goldens, repeats, broken, tolerance, verdict):
        good, bad = f"{'P' * repeats} {'P' * repeats}", f"{'F' * repeats} {'P' * repeats}"
        run = run_of([bad] * broken + [good] * (goldens - broken))
        result = gate(run, baseline=run_of([good] * goldens), tolerance=tolerance)
        assert result.verdict == verdict
        assert len(result.comparison.regressed) == broken

    def test_the_repeats_that_it_asks_for_do_settle_it(self):
        first = gate(run_of("F" + "P" * 9), baseline=run_of("P" * 10))
        assert "About 2 more repeats in both runs" in str(first)
        repeats = 1 + first.comparison.more_repeats
        again = gate(run_of(["F" * repeats] + ["P" * repeats] * 9), baseline=run_of(["P" * repeats] * 10))
        assert again.verdict == "fail"

    def test_repeats_are_not_advised_for_ready_made_cases(self):
        result = gate(run_of("F" + "P" * 9, app=None), baseline=run_of("P" * 10, app=None))
        assert (result.verdict, result.comparison.more_repeats) == ("inconclusive", None)

    def test_the_assertion_does_not_hold_when_inconclusive(self):
        run_of("PP").assert_no_regression(run_of("PP"))
        with pytest.raises(AssertionError, match="Gate inconclusive"):
            run_of("PF").assert_no_regression(run_of("PP"))

    def test_goldens_are_paired_by_id_and_a_flip_gives_the_reason_that_is_new(self):
        before = run_of({"a": "FFF PPP", "b": "FFF PPP", "c": "PPP PPP"})
        result = gate(run_of({"c": "PPP PPP", "b": "PPP PPP", "a": "FFF FFF"}), baseline=before)
        [worse], [better] = result.comparison.regressed, result.comparison.improved
        assert (worse.golden.input, worse.metrics, worse.golden.stage) == ("question a", ("answer",), "generation")
        assert (better.golden.golden_id, better.baseline_passed, better.golden.passed) == ("b", 0, 3)

    def test_removing_a_golden_does_not_pass(self):
        result = gate(run_of({"a": "P"}), baseline=run_of({"a": "P", "hard": "P"}))
        assert (result.verdict, result.comparison.removed) == ("inconclusive", ["hard"])

    def test_an_added_golden_is_reported_and_counts_towards_the_minimum(self):
        run, before = run_of({"a": "P", "new": "F"}), run_of({"a": "P"})
        result = gate(run, baseline=before)
        assert (result.verdict, result.comparison.added) == ("pass", ["new"])
        assert "1 golden added since the baseline, not compared; 1 failing: new" in str(result)
        assert not gate(run, baseline=before, min_pass_rate=0.9)

    @pytest.mark.parametrize("edit", ["expected", "inputs"])
    def test_an_edited_golden_is_not_compared_and_does_not_pass(self, edit):
        result = gate(run_of("PP", **{edit: {"g1": "easier"}}), baseline=run_of("PP"))
        assert (result.verdict, result.comparison.edited) == ("inconclusive", ["g1"])
        assert result.comparison.changes[0].goldens == 1

    def test_an_edit_to_the_user_of_a_conversation_is_noticed(self):
        def talk(**user):
            golden = {"id": "refund", "scenario": "Wants a refund", "user_turns": ["Refund it"], **user}
            return evaluate(lambda input: "Hello", [golden], [RegexMatch(pattern="Hello")])

        before = talk()
        assert gate(talk(metadata={"owner": "shop"}), baseline=before)
        for edit in ({"user_turns": ["Hi"]}, {"user_description": "angry"}):
            assert gate(talk(**edit), baseline=before).comparison.edited == ["refund"]

    def test_runs_with_no_golden_in_common_fail(self):
        assert gate(run_of({"a": "P"}), baseline=run_of({"b": "P"})).verdict == "fail"

    @pytest.mark.parametrize(("lost", "verdict"), [(1, "inconclusive"), (10, "fail")])
    def test_less_coverage_than_the_baseline_does_not_pass(self, lost, verdict):
        run = run_of(["PPP ---"] * lost + ["PPP PPP"] * (40 - lost))
        assert objections(gate(run, baseline=run_of(["PPP PPP"] * 40))) == [("coverage", "answer", verdict)]

    def test_a_fix_may_leave_a_metric_that_failed_with_nothing_to_check(self):
        before = run_of(["FFF PPP"] * 10 + ["PPP PPP"] * 2)
        assert gate(run_of(["--- PPP"] * 10 + ["PPP PPP"] * 2), baseline=before).passed
        mute = run_of(["--- PPP"] * 11 + ["PPP PPP"])
        assert [name for name, *_ in objections(gate(mute, baseline=before))] == ["coverage"]

    def test_a_crash_in_the_baseline_is_not_coverage_to_lose(self):
        assert gate(run_of(["P -", "P P"]), baseline=run_of(["X X", "P P"]))

    def test_errors_in_the_baseline_do_not_lower_the_bar(self):
        before = run_of(["EEE"] * 5 + ["PPP"] * 5)
        assert gate(run_of(["FFF"] * 5 + ["PPP"] * 5), baseline=before).verdict == "inconclusive"
        assert gate(run_of(["PPP"] * 10), baseline=before)
        assert not gate(run_of(["PPP"] * 5 + ["FFF"] * 5), baseline=before)

    def test_errors_of_one_metric_in_the_baseline_do_not_hide_its_failures(self):
        before = run_of(["FFF EEE", "PPP PPP"])
        assert gate(run_of(["FFF FFF", "PPP PPP"]), baseline=before).verdict == "inconclusive"

    def test_failures_that_turn_into_errors_do_not_pass(self):
        assert not gate(run_of("EEEEEPPPPP"), baseline=run_of("FFFFFPPPPP"))

    @pytest.mark.parametrize(
        ("metrics", "told"),
        [
            ([ToolCorrectness(mode="recall")], "tool_correctness mode was 'strict', is 'recall'"),
            ([ToolCorrectness(), LoopDetection()], "loop_detection is not in the baseline"),
            ([LoopDetection()], "tool_correctness is not in this run"),
        ],
    )
    def test_other_metric_settings_are_refused_by_name(self, metrics, told):
        cases = [{"tools_called": ["a"], "expected_tools": ["a"]}]
        evaluate(cases=cases, metrics=[ToolCorrectness()]).save_baseline("b.json")
        with pytest.raises(SpanscoreError, match=told):
            gate(evaluate(cases=cases, metrics=metrics), baseline="b.json")

    def test_another_judge_is_refused(self):
        cases = [{"input": "Why?", "output": "Because."}]
        with ScriptedModel(verdicts_by(lambda *_: "relevant")) as model:
            old, new = (evaluate(cases=cases, metrics=["answer_relevancy"], judge=judge_of(model, n)) for n in "ab")
        with pytest.raises(SpanscoreError, match="judge was 'a', is 'b'"):
            gate(new, baseline=old)

    def test_the_same_judge_on_another_port_is_accepted_and_mentioned(self):
        cases, rule = [{"input": "Why?", "output": "Because."}], verdicts_by(lambda *_: "relevant")
        with ScriptedModel(rule) as first, ScriptedModel(rule) as second:
            old, new = (evaluate(cases=cases, metrics=["answer_relevancy"], judge=judge_of(m)) for m in (first, second))
        result = gate(new, baseline=old)
        assert result.passed
        assert "another address" in str(result)

    def test_goldens_that_broke_outright_fail_beside_a_flaky_one(self):
        baseline = run_of(["PPP"] * 19 + ["PFF"])
        assert gate(run_of(["FFF"] * 3 + ["PPP"] * 16 + ["PPF"]), baseline=baseline).verdict == "fail"
        assert gate(run_of(["FFF"] * 2 + ["PPP"] * 17 + ["PPF"]), baseline=baseline).verdict != "fail"

    def test_a_run_is_never_its_own_baseline(self):
        store, run = Store(create=True), run_of("P", name="main")
        save_run(store, run)
        run.save_baseline("b.json")
        for itself in (run, run.id, "main", "latest", "b.json"):
            with pytest.raises(SpanscoreError, match="its own baseline"):
                gate(run, baseline=itself)

    def test_a_name_that_the_run_shares_means_the_run_before(self):
        runs = [run_of("P", name=name) for name in ("main", "main", "branch", "main")]
        for run in runs:
            save_run(Store(create=True), run)
        assert gate(baseline="main").comparison.run_id == runs[1].id
        assert gate(baseline="latest").comparison.run_id == runs[2].id
        assert gate("branch", baseline=runs[0].id).run_id == runs[2].id


class TestBaselineFiles:
    def test_a_file_gives_the_same_result_as_its_run_and_holds_no_trace_text(self):
        before = run_of(["PPF P-P", "FFF EPP", "XPP XPP"], inputs={"g0": "canary"}, reason="canary")
        before.save_baseline("deep/b.json")
        run = run_of(["FFF PPP", "PFF PPP", "PPP PPP"], inputs={"g0": "canary"})
        assert gate(run, baseline=Path("deep/b.json")) == gate(run, baseline=before)
        assert "canary" not in Path("deep/b.json").read_text()

    def test_only_the_lines_of_the_run_and_of_changed_goldens_differ(self):
        run_of({"a": "PPF", "b": "PPP", "c": "FFF"}).save_baseline("1.json")
        run_of({"c": "FFF", "b": "PFP", "a": "FPP"}).save_baseline("2.json")
        old, new = (Path(name).read_text().splitlines() for name in ("1.json", "2.json"))
        assert [line.split('"')[1] for line, was in zip(new, old, strict=True) if line != was] == ["run_id", "b"]

    @pytest.mark.parametrize(
        ("spoil", "told"),
        [
            (lambda text: "<<<<<<< HEAD\n" + text, "not a baseline file"),
            (lambda text: "[]", "not a baseline file"),
            (lambda text: text.replace('baseline": 2', 'baseline": 3'), "has format 3"),
            (lambda text: text.replace('"overall": "P"', '"overall": "yes"'), "overall"),
            (lambda text: text.replace('{"search": "P"}', "{}"), "golden g0 has other metrics"),
        ],
    )
    def test_a_spoilt_file_is_refused(self, spoil, told):
        path = Path("b.json")
        run_of("P").save_baseline(path)
        path.write_text(spoil(path.read_text()))
        with pytest.raises(SpanscoreError, match=told):
            gate(run_of("P"), baseline=path)

    def test_a_missing_file_is_refused(self):
        with pytest.raises(SpanscoreError, match=r"cannot read the baseline b\.json"):
            gate(run_of("P"), baseline="b.json")

    def test_a_changed_threshold_is_named(self):
        run_of("P", [AsTold(name="search", threshold=0.5)]).save_baseline("b.json")
        with pytest.raises(SpanscoreError, match=r"search threshold was 0\.5, is 0\.8"):
            gate(run_of("P", [AsTold(name="search", threshold=0.8)]), baseline="b.json")


def test_repeats_are_given_as_distributions():
    run = run_of(["PPPP PPPP", "PPFF PPPP", "FFFF PPPF"])
    assert run.pass_shares() == {"g0": 1, "g1": 0.5, "g2": 0}
    assert (run.flaky(), run.flaky("answer")) == (["g1"], ["g2"])
    assert run.pass_hat_k(2) == pytest.approx((1 + 1 / 6) / 3)
    assert run.pass_at_k(2) == pytest.approx((1 + 5 / 6) / 3)
    assert run.pass_at_k(5) is None
    assert run_of(["PPPP"] * 10).interval() == run_of("P" * 10).interval()


class TestSimulatedErrorRates:
    @pytest.fixture
    def gates(self, monkeypatch):
        monkeypatch.syspath_prepend(BENCHMARKS)
        from gate_simulation import gates

        return gates

    def test_an_unchanged_noisy_application_seldom_fails(self, gates):
        shares = gates("every golden 0.8", 200, goldens=30, metrics=2)
        assert shares["fail"] <= 0.05
        assert min(shares["rate covered"], shares["difference covered"]) >= 0.93

    def test_a_drop_of_fifteen_points_nearly_always_fails(self, gates):
        shares = gates("mixed difficulty", 100, drop=0.15, metrics=2)
        assert shares["fail"] >= 0.9
        assert shares["pass"] == 0
