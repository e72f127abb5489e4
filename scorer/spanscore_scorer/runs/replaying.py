"""A replayed run: whether its goldens can be replayed, and what came of it.

A golden needs `recorded_calls`; [] says that it calls nothing. A call cannot be intercepted if it was made by a
function with no decorator, a `with spanscore.span(...)` block or the provider, or if the installed release of its
framework lacks the place where tools are intercepted.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs

from spanscore.errors import SpanscoreError
from spanscore.replay import session
from spanscore.replay.player import Match, Player, Recorded
from spanscore.tracing import interception
from spanscore_collector.case import Case, Passage
from spanscore_collector.dialects.values import as_text
from spanscore_scorer.goldens import FRAMEWORK, AnyGolden, RecordedCall
from spanscore_scorer.wording import counted, listed

ALLOW = "name it with --safe-tool (safe_tools=) if it may run for real"


@dataclass
class Replay:
    safe: Sequence[str]
    live: Sequence[str]
    players: list[Player] = field(default_factory=list)
    claims_threads: bool = False
    """For a process that does nothing else: what its workers have queued when the run ends must not run either."""

    def check(self, goldens: Iterable[tuple[str, AnyGolden]]) -> None:
        """Takes each golden after its id, and raises unless every call of theirs can be answered."""
        lacking: list[str] = []
        problems: dict[str, str] = {}
        for golden_id, golden in goldens:
            if golden.recorded_calls is None:
                lacking.append(golden_id)
            for call in golden.recorded_calls or ():
                if not interception.is_named(call.name, [*self.safe, *self.live]) and (why := _obstacle(call)):
                    problems.setdefault(call.name, f"golden {golden_id} has a call of {call.name} {why}")
        if lacking:
            raise SpanscoreError(
                f"there is no record to replay in {counted(len(lacking), 'golden')} ({listed(lacking)}); make goldens "
                "from traffic with `spanscore dataset add`, or give `recorded_calls: []` to one that calls nothing"
            )
        if problems:
            raise SpanscoreError(f"nothing was run, because {listed(list(problems.values()), '; ')}; or {ALLOW}")

    def player(self, golden: AnyGolden) -> Player:
        fields = Recorded.__struct_fields__
        records = (Recorded(**{name: getattr(call, name) for name in fields}) for call in golden.recorded_calls or ())
        self.players.append(Player(records, safe=self.safe, live=self.live))
        return self.players[-1]

    def guarding(self) -> AbstractContextManager[None]:
        return session.replaying([*self.safe, *self.live], claims_threads=self.claims_threads)

    def summary(self) -> str:
        matches = sum((player.matches for player in self.players), Counter[Match]())
        text = f"Replay: {counted(matches['by arguments'], 'call')} answered by name and arguments"
        if in_order := matches["in order"]:
            text += f", {in_order:,} in order with other arguments"
        text += f", {matches['for real']:,} run for real" if matches["for real"] else ", none run for real"
        if diverged := sum(player.divergence is not None for player in self.players):
            text += f"; {counted(diverged, 'attempt')} diverged"
        if skipped := sorted({name for player in self.players for name in player.unasked()}):
            text += f"; {_not_asked(skipped)}"
        return f"{text}."


def _obstacle(call: RecordedCall) -> str | None:
    if call.incomplete:
        return "whose result was cut or not recorded: write it into the golden and take out `incomplete`"
    # A tool that is defined inside a function is decorated only once that runs.
    module, _, path = (call.source or "").partition(":")
    is_local = "<locals>" in path and module in sys.modules
    if call.name in interception.decorated_names or is_local or (call.source == FRAMEWORK and session.has_library()):
        return None
    if call.source == FRAMEWORK:
        return "that replay cannot intercept, as the application has not imported the framework that ran it"
    return (
        f"that replay cannot intercept: put @spanscore.{call.kind} on a function of that name, "
        "in a module that the application imports at its start"
        + ("" if call.source else ' (if a framework runs it, give the call "source": "framework")')
    )


def _not_asked(tools: list[str]) -> str:
    return f"the model inside {listed(tools)} was not asked; to test it, name the tool with --live-tool (live_tools=)"


def with_grounds(turn: Case, unasked: Mapping[str, list[Any]]) -> Case:
    """A sub-agent's recorded reply may hold the very fault under test, so the evidence is what that agent was given."""
    if not (names := sorted({call.name for call in turn.tools_called or ()}.intersection(unasked))):
        return turn
    calls = (structs.replace(call, generated=True) if call.name in names else call for call in turn.tools_called or ())
    grounds = (Passage("tool", as_text(each)) for name in names for each in unasked[name])
    return structs.replace(
        turn,
        tools_called=tuple(calls),
        tool_results=(*turn.tool_results, *grounds),
        untraced=turn.untraced or _not_asked(names),
    )


def divergence_of(player: Player, case: Case) -> str | None:
    """The first call that had no answer, else one that a model was given a result of without replay's knowing."""
    if player.divergence:
        return player.divergence
    for call in case.tools_called or ():
        has_run = call.start_ns is None and call.result is not None and not (call.error or call.replayed)
        if has_run and not interception.is_named(call.name, player.allowed):
            return f"replay diverged: {call.name} has no span, so it was run where replay could not answer it"
    return None
