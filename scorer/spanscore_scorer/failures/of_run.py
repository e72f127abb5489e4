"""The causes of a run's failures. A run never changes, so they are worked out when asked for, and not stored."""

from collections import Counter, defaultdict

from spanscore.errors import NotFound
from spanscore_collector.store import timestamp
from spanscore_scorer.failures.causes import told_apart
from spanscore_scorer.failures.families import assorted_id, family_of
from spanscore_scorer.failures.grouping import USUAL_TEXTS, Member, Usual, group
from spanscore_scorer.failures.records import Cause, Causes, FailedCase
from spanscore_scorer.failures.symptoms import Finding, Symptom, read_symptom
from spanscore_scorer.failures.titles import title_of
from spanscore_scorer.results.run_record import Attempt, RunRecord
from spanscore_scorer.statistics.weighted import Sampled, sums_of, weighted_rate

_READ_FOR_A_TITLE = 100

_Failure = tuple[Attempt, Symptom]


def causes_of_run(run: RunRecord) -> Causes:
    """A share is of the attempts, with the repeats of a golden as a cluster."""
    causes = [_cause(run, cause, assorted, failures) for (cause, assorted), failures in _grouped(run).items()]
    return told_apart(sorted(causes, key=lambda cause: (-cause.count, cause.id)))


def cases_of_run(run: RunRecord, failure_id: str) -> list[FailedCase]:
    for (cause, _), failures in _grouped(run).items():
        if cause == failure_id.strip().lower():
            return [_case(run, *failure) for failure in failures]
    raise NotFound(f"run {run.id} has no cause {failure_id!r}; `spanscore failures --run {run.id}` lists them")


def _grouped(run: RunRecord) -> dict[tuple[str, bool], list[_Failure]]:
    """By the cause, and whether it is the assorted one."""
    families = defaultdict(list)
    for attempt in run.attempts:
        if attempt.outcome == "failed":
            symptom = _symptom(attempt)
            families[family_of(symptom, conversation=False)].append((attempt, symptom))
    some = run.attempts[:: 1 + len(run.attempts) // USUAL_TEXTS]
    usual = Usual([one.case.input or "" for one in some], [one.case.output or "" for one in some if one.passed])
    grouped = defaultdict(list)
    for family, failures in families.items():
        for cause, failure in zip(group(family, [Member(one) for _, one in failures], usual), failures, strict=True):
            grouped[cause, cause == assorted_id(family)].append(failure)
    return grouped


def _symptom(attempt: Attempt) -> Symptom:
    if (score := attempt.first_fault) is None:
        return read_symptom(attempt.case, None, error=attempt.app_error)
    facts = score.metric, score.method, score.stage, score.turn, score.reason, score.span_ids, score.details
    return read_symptom(attempt.case, Finding(*facts))


def _cause(run: RunRecord, cause: str, assorted: bool, failures: list[_Failure]) -> Cause:
    ours, first = {id(attempt) for attempt, _ in failures}, failures[0][1]
    share = weighted_rate(sums_of(Sampled(id(one) in ours, cluster=one.golden_id) for one in run.attempts))
    assert share
    cases = [_case(run, *failure) for failure in failures]
    return Cause(
        id=cause,
        title=title_of([symptom for _, symptom in failures[:_READ_FOR_A_TITLE]], assorted=assorted)[0],
        count=len(failures),
        share=share.value,
        low=share.low,
        high=share.high,
        first_seen=min(case.start_time for case in cases),
        last_seen=max(case.start_time for case in cases),
        stage=first.stage,
        agent=first.agent,
        tool=first.tool,
        metric=Counter(case.metric for case in cases).most_common(1)[0][0],
        conversations=any(attempt.case.turns for attempt, _ in failures),
        assorted=assorted,
    )


def _case(run: RunRecord, attempt: Attempt, symptom: Symptom) -> FailedCase:
    case, score = attempt.case, attempt.first_fault
    started = run.started_at if case.start_ns is None else timestamp(case.start_ns)
    metric, reason = (score.metric, score.reason) if score else (None, attempt.app_error or "")
    where = case.id, case.trace_id, case.session_id, started, symptom.turn
    return FailedCase(*where, metric, reason, symptom.span_id, symptom.question or None, False, None)
