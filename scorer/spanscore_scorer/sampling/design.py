"""How a sample is drawn, and the chance that this gives a case.

With both a rate and a limit, the smaller holds. What a small stratum cannot use goes to the others, and a session
belongs to the stratum of its first turn. To find the failures to oversample, the free metrics first run on every
selected case; stored failures of other free metrics count too, if they were not themselves sampled.

A conversation's upstream rate is known only if the application keeps everything or samples whole sessions. Another
sampler than ours is taken to do so if two or more turns share one `rv` value in their tracestate.
"""

from dataclasses import dataclass

from msgspec import Struct

from spanscore.errors import SpanscoreError


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The default takes everything. Raising the rate or the limit keeps every earlier choice."""

    rate: float = 1.0
    limit: int | None = None
    """How many traces, or sessions, to draw at most."""
    by_session: bool = False
    """Take or leave the traces of a session together. Conversation metrics always do."""
    strata: tuple[str, ...] = ()
    """Names that `dimension_sql` knows. The sample is shared equally among their values, as far as those have cases."""
    failures: float = 1.0
    """How many times as likely a case is that errored or failed a free metric. Infinity takes all, beyond any limit."""

    def __post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise SpanscoreError(f"a sample rate is above 0 and at most 1, such as 0.05; got {self.rate}")
        if self.limit is not None and not 1 <= self.limit < 2**62:
            raise SpanscoreError(f"a sample's limit is a whole number from 1; got {self.limit}")
        if not self.failures >= 1:
            raise SpanscoreError(f"failures are oversampled by a factor of 1 or more; got {self.failures}")

    @property
    def takes_all(self) -> bool:
        return self.rate == 1 and self.limit is None

    @property
    def favours_failures(self) -> bool:
        return self.failures > 1 and not self.takes_all


EVERY_CASE = Sample()


class Chance(Struct, frozen=True, gc=False):
    rate: float = 1.0
    """That the scorer drew the case from among those stored."""
    upstream: float | None = None
    """That the application kept it; None when unknown."""
    by_session: bool = False
    """It was drawn by the hash of its session, not of its own trace."""

    @property
    def inclusion_probability(self) -> float | None:
        return None if self.upstream is None else self.rate * self.upstream

    @property
    def weight(self) -> float:
        """How many cases it stands for: of all traffic or, if the upstream rate is unknown, of what was stored."""
        return 1 / (self.inclusion_probability or self.rate)
