"""Did the agent go round in circles?"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar

from pydantic import Field

from spanscore_collector.case import Case, Retrieval, ToolCall
from spanscore_scorer.matching.json_values import canonical
from spanscore_scorer.metric import LocalMetric
from spanscore_scorer.metrics.agents.progress import Step, actions, steps
from spanscore_scorer.metrics.tools.tool_calls import CALLS_NOT_RECORDED, known_calls, shown, without
from spanscore_scorer.result import Result, not_applicable, scored
from spanscore_scorer.wording import counted, listed

_LONG_CYCLE = 3
"""A cycle of this many calls is a loop one round sooner than a shorter one."""
_THINKING = re.compile(r"(.*[\W_])?((sequential_?)?think(ing)?|thought|reason(ing)?|reflect(ion)?|scratchpad)", re.I)


class LoopDetection(LocalMetric):
    """Finds calls and retrievals that are repeated, singly or in a cycle, while nothing new is learnt."""

    version: ClassVar[int] = 2

    name: str = "loop_detection"
    repeats: int = Field(default=3, ge=3)
    """How many times the same call must be made. Twice is a retry."""
    ignore: tuple[str, ...] = ()
    """Patterns for tools that may repeat freely, such as "wait"."""

    def measure(self, case: Case) -> Result:
        retrievals = [found for turn in case.turns or (case,) for found in turn.retrievals or ()]
        made: list[Retrieval | ToolCall] = [*retrievals, *known_calls(case)]
        uses_after_the_first = len(made) - len({action.name for action in made})
        if uses_after_the_first >= self.repeats - 1:  # most traces have too few, and are spared the search
            history = list(steps(_without_new_thoughts(without(actions(case), self.ignore))))
            places = {*self._circling(history), *self._failing(history)}
            if places:
                return self._verdict([history[place] for place in sorted(places)], len(history))
        if case.tools_called is None:
            return CALLS_NOT_RECORDED
        reason = f"No loop in {counted(len(made), 'call')}."
        return scored(1, passed=True, reason=reason, span_ids=[action.span_id for action in made])

    def _circling(self, history: Sequence[Step]) -> Iterator[int]:
        """The places in each unbroken run of repeats that amounts to a loop."""
        for run in _runs_of_repeats(history):
            following = history[run.stop] if run.stop < len(history) else None
            if following and not following.call.error:
                waited = [history[at].call for at in run if history[at].request == following.request]
                # Polling may take any time to get its answer, but retries only so long.
                if waited and sum(call.error for call in waited) + 1 < 2 * self.repeats:
                    continue
            if self._repeats_a_call(history, run) or self._replays_a_cycle(history, run):
                yield from run

    def _repeats_a_call(self, history: Sequence[Step], run: range) -> bool:
        times: dict[int, int] = {}
        for place in run:
            previous = history[place].previous
            assert previous is not None
            times[place] = times.get(previous, 0) + 1
            original = history[previous].previous
            # The call from before the run counts too if it kept the same beat: A B A B A, but not A B C A A.
            if original is not None and previous in run and original not in run:
                times[place] += previous - original <= place - previous
            if times[place] >= self.repeats:
                return True
        return False

    def _replays_a_cycle(self, history: Sequence[Step], run: range) -> bool:
        period = run.start - (history[run.start].previous or 0)
        replay = run[: period * (self.repeats - 2)]
        if period < _LONG_CYCLE or len(replay) < period * (self.repeats - 2):
            return False
        # Going through a sequence again is reasonable after a failure in it, or when the user has spoken since.
        return history[run.start - period].call.turn == history[replay[-1]].call.turn and all(
            history[place].previous == place - period and not history[place].call.error for place in replay
        )

    def _failing(self, history: Sequence[Step]) -> Iterator[int]:
        """The places where a call that never succeeds meets the same error again, whatever is done in between."""
        failures: defaultdict[Hashable, list[int]] = defaultdict(list)
        for place, step in enumerate(history):
            if not step.call.error:
                failures.pop(step.request, None)
            elif step.previous is not None and step.request in failures:
                failures[step.request].append(place)
            else:
                failures.setdefault(step.request, [])
        for places in failures.values():
            if len(places) + 1 >= self.repeats:
                yield from places

    def _verdict(self, repeats: list[Step], total: int) -> Result:
        calls = [step.call for step in repeats if step.certain]
        if not calls:
            names = listed(list(dict.fromkeys(step.call.name for step in repeats)))
            reason = f"Calls of {names} repeat, but their arguments were cut or not recorded, so they may differ."
            return not_applicable(reason, evidence_missing=True)
        distinct = {step.request: step.call for step in reversed(repeats) if step.certain}
        what = listed([shown(call) for call in reversed(distinct.values())])
        score = (total - len(calls)) / total
        return scored(
            score,
            passed=score >= self.threshold,
            reason=f"Loop: {len(calls)} of {total} calls repeat an earlier one with no progress: {what}.",
            span_ids=[call.span_id for call in calls],
            stage="loop",
            turn=calls[0].turn,
            details={"repeats": len(calls), "calls": total},
        )


def _without_new_thoughts(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """A thought changes nothing and finds nothing out, so a new one between two repeats is no progress."""
    thoughts = [call for call in calls if _THINKING.fullmatch(call.name)]
    times = Counter(canonical(call.arguments) for call in thoughts)
    new = {id(call) for call in thoughts if times[canonical(call.arguments)] == 1}
    return [call for call in calls if id(call) not in new]


def _runs_of_repeats(history: Sequence[Step]) -> Iterator[range]:
    start = 0
    for place in range(len(history) + 1):
        if place == len(history) or history[place].previous is None:
            if start < place:
                yield range(start, place)
            start = place + 1
