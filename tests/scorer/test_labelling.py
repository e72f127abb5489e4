import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from spanscore.errors import SpanscoreError
from spanscore_collector.store import Selection, Store
from spanscore_collector.store.maintenance.prune import prune
from spanscore_scorer.labelling.calibration import Pair, calibrate
from spanscore_scorer.labelling.checks import check_store, count_unused
from spanscore_scorer.labelling.corrected import corrected_rates
from spanscore_scorer.labelling.history import record_checks
from spanscore_scorer.labelling.labels import labels_of
from spanscore_scorer.labelling.questions import QUESTIONS, question_for
from spanscore_scorer.registry import BUILT_IN
from support.labelling import POOL, add_traffic, answer_queue, drawn, is_good, label, score, trace_id
from support.otlp import chat_span
from support.stores import rows, send

simulation = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/correction_simulation.py")))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "s.duckdb", create=True)
    add_traffic(store, range(1, 201))
    return store


def corrected(store, pool=POOL):
    with store.read() as con:
        return corrected_rates(con, pool.selection).get((pool.metric, pool.method, False))


def checked(store):
    with store.write() as con:
        [check] = check_store(con)
        [since] = record_checks(con, [check])
    return check, since


def change(store, case_id):
    send(store, [chat_span("And another thing?", "No.", trace=int(case_id, 16), id=2, parent=1)])


def test_the_queue_is_blind_to_scores_and_to_time_and_carries_on(store):
    order = drawn(store, 500)
    assert sorted(order) == [trace_id(n) for n in range(1, 201)]
    assert 15 <= sum(int(case_id, 16) <= 100 for case_id in order[:50]) <= 35
    score(store, store.cases(), lambda case_id: not is_good(case_id))
    assert answer_queue(store, 7) == order[:7]
    assert drawn(store, 3) == order[7:10]


def test_a_picked_label_does_not_take_a_case_out_of_the_queue_or_correct_a_rate(store):
    order = drawn(store, 20)
    label(store, order)
    assert drawn(store, 20) == order
    assert corrected(store) is None


def test_cases_that_a_metric_does_not_apply_to_are_not_drawn(store):
    score(store, store.cases(), lambda case_id: True if case_id == trace_id(9) else None)
    assert drawn(store, 5) == [trace_id(9)]


def test_a_second_thought_replaces_the_first_and_stays_in_the_sample(store):
    [case_id] = answer_queue(store, 1, lambda _: True)
    label(store, [case_id.upper()], lambda _: False, note="on reflection \udc80")
    label(store, [case_id], lambda _: None)
    with store.read() as con:
        [saved] = labels_of(con, [case_id])
    assert (saved.passed, saved.chosen, saved.note, saved.stale) == (False, "queue", "on reflection ?", False)


def test_nothing_is_saved_if_one_case_is_unknown(store):
    with pytest.raises(SpanscoreError, match="no trace or session"):
        label(store, [trace_id(1), trace_id(999)])
    assert rows(store, "from labels") == []


def test_the_majority_decides_and_a_tie_is_no_verdict(store):
    label(store, [trace_id(1), trace_id(2), trace_id(3)], lambda _: True)
    label(store, [trace_id(2), trace_id(3)], lambda _: False, labeller="second")
    label(store, [trace_id(3)], lambda _: False, labeller="third")
    with store.read() as con:
        [check] = check_store(con)
        assert count_unused(con).undecided == 1
    assert {pair.case_id: pair.person for pair in check.pairs} == {trace_id(1): True, trace_id(3): False}


def test_a_label_on_a_case_that_has_changed_is_stale_and_the_case_comes_again(store):
    first, *_ = answer_queue(store, 20)
    change(store, first)
    score(store, store.cases())
    assert rows(store, "select case_id from labels where stale") == [(first,)]
    assert len(checked(store)[0].pairs) == 19
    assert corrected(store).unanswered == 1
    assert answer_queue(store, 1) == [first]
    assert corrected(store)[2:4] == (20, 0)


def test_a_verdict_on_what_the_case_was_is_stale_at_once(store):
    [(seen,)] = rows(store, "select case_digest from traces where trace_id = ?", trace_id(1))
    change(store, trace_id(1))
    label(store, [trace_id(1)], case_digest=seen)
    assert rows(store, "select stale from labels") == [(True,)]


def test_conversations_are_labelled_whole_and_erased_with_their_labels(tmp_path):
    store = Store(tmp_path / "s.duckdb", create=True)
    add_traffic(store, range(1, 5), session=lambda n: f"Chat-{n % 2}")
    score(store, store.conversations(), lambda _: True)
    assert sorted(answer_queue(store, 5, lambda _: False, replace(POOL, conversations=True))) == ["Chat-0", "Chat-1"]
    check, _ = checked(store)
    assert check.subject.conversations and [pair.length for pair in check.pairs] == [2 * len("It ships today.")] * 2
    assert check.corrected.rate.value == 0
    prune(store, sessions=["Chat-0"])
    add_traffic(store, [5], session=lambda n: "Chat-1")
    assert rows(store, "select case_id, stale from labels") == [("Chat-1", True)]


def test_skipping_the_failures_cannot_make_the_rate_look_sure(store):
    score(store, store.cases(), lambda _: True)
    order = answer_queue(store, 100, lambda case_id: is_good(case_id) or None)
    found, skipped = corrected(store), [case_id for case_id in order if not is_good(case_id)]
    assert found.rate.value == 1 and found.rate.low < 0.8 and found.unanswered == len(skipped)
    assert drawn(store, len(skipped), skipped=True) == skipped


@pytest.mark.parametrize("chosen", ["queue", "random"])
def test_old_labels_do_not_speak_for_traffic_that_came_later(store, chosen):
    label(store, drawn(store, 60), chosen=chosen)
    before = corrected(store)
    assert before[2:4] == (60, 0) and before.rate.low < 0.8 < before.rate.high
    add_traffic(store, range(201, 301), verdict=lambda _: True, age_seconds=-60)
    assert corrected(store).rate.low < 0.8 * 2 / 3  # the truth, if people would fail all of the new traffic


def test_labels_drawn_from_one_part_correct_only_that_part(store):
    part = replace(POOL, selection=Selection(where=f"trace_id <= '{trace_id(20)}'"))
    answer_queue(store, 20, pool=part)
    assert corrected(store, part).rate.value == pytest.approx(0.8)
    assert corrected(store).labels < 5


def test_the_rate_that_is_corrected_is_the_one_that_trends_give(store):
    with store.write() as con:
        con.execute("update score_rows set sample_rate = if(passed, 0.1, 1), inclusion_probability = null")
        con.execute("update score_rows set sample_rate = null where case_id <= ?", [trace_id(10)])
    assert len(answer_queue(store, 200)) == 190
    [(rate,)] = rows(store, "select pass_rate from pass_rates(1)")
    found = corrected(store)
    assert found.uncorrected.value == pytest.approx(rate) == 40 / 41 and not found.weighted
    assert found.rate.value == pytest.approx(rate)


def test_scoring_a_sample_again_with_other_settings_does_not_skew_the_rate(store):
    with store.write() as con:  # a quarter of the passes, and every failure
        con.execute("delete from score_rows where passed and md5_number_lower(case_id) % 4 <> 0")
        con.execute("update score_rows set sample_rate = if(passed, 0.25, 1)")
    answer_queue(store, 200)
    before = corrected(store)
    with store.write() as con:
        con.execute("update score_rows set metric_key = 'new' where md5_number_lower(case_id) % 4 = 0")
        assert [check.corrected for check in check_store(con)] == [before] * 2


def test_the_corrected_rate_is_unbiased_and_covers_on_unevenly_sampled_traffic():
    found = simulation.measure(simulation.SCENARIOS["steady traffic"], trials=60)
    assert abs(found.bias) < 3 * found.standard_error < 0.02
    assert found.coverage >= simulation.TARGET_COVERAGE and found.width < 0.25
    assert found.uncorrected_bias < -0.1


def test_drift_is_measured_on_new_labels_alone_and_is_still_shown_at_a_second_look(store):
    first = answer_queue(store, 100)
    assert checked(store)[1] is None
    label(store, first, chosen="queue")
    answer_queue(store, 30, lambda _: False)
    _, since = checked(store)
    assert (since.cause, since.labels, since.drift.drifted) == ("labels", 30, True)
    assert checked(store)[1] == since
    assert rows(store, "select count(*) from calibrations") == [(2,)]


def test_a_steady_metric_does_not_drift_and_a_changed_one_does(store):
    for _ in range(2):
        answer_queue(store, 80)
        _, since = checked(store)
    assert not since.drift.drifted
    score(store, store.cases(), lambda _: True, threshold=0.5)
    check, since = checked(store)
    assert (since.cause, since.drift.drifted, check.calibration.agreement.finding) == ("settings", True, "useless")


def test_a_case_with_no_score_counts_as_wrong():
    found = calibrate([Pair(True, True, 1), Pair(True, None), Pair(False, False, 0), Pair(False, None)])
    assert (found.agreement.counts, found.no_score) == ((1, 1, 1, 1), 2)


def test_missing_scores_do_not_hide_an_always_yes_judge():
    assert calibrate([Pair(True, True, 1), Pair(True, None), Pair(False, True, 1)]).agreement.finding == "useless"


def test_length_bias_and_a_better_threshold_are_found():
    pairs = [Pair(n % 2 == 0, n >= 50, 0.7 if n % 2 == 0 else 0.4, length=n) for n in range(100)]
    found = calibrate(pairs)
    assert found.length_bias.low > 0.5 and found.threshold == (0.7, 1.0)


def test_labellers_get_the_judge_s_criteria():
    assert QUESTIONS.keys() <= set(BUILT_IN)
    assert "Is polite. Is brief." in question_for("tone", {"criteria": ["Is polite.", "Is brief."]})
    assert "No refunds." in question_for("policy_adherence", {"policy": "No refunds."})
