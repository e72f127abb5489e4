"""What the API takes. These types check each request, and OpenAPI describes them.

None has a field for a metric, a module, a file, an address or a model: those are the server's to choose.
"""

import re
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    model_validator,
)

from spanscore_console.api import limits
from spanscore_console.api.bodies import UNION_TAGS
from spanscore_scorer.datasets import CaseRow
from spanscore_scorer.files import masked_id
from spanscore_scorer.goldens import ConversationalGolden, Golden, Turn
from spanscore_scorer.runs import MAX_SPAN_WAIT_SECONDS
from spanscore_scorer.simulation import StopReason
from spanscore_scorer.statistics import DEFAULT_TOLERANCE

RUN_ID = r"^[0-9]{8}-[0-9]{6}-[0-9a-f]{6}$"

Label = Annotated[str, StringConstraints(min_length=1, max_length=1000)]
Id = Annotated[Label, AfterValidator(masked_id)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Count = Annotated[int, Field(ge=1, le=limits.MAX_ATTEMPTS_A_RUN, strict=True)]
TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{32}$", to_lower=True)]
EitherGolden = Annotated[
    Annotated[Golden, Tag(UNION_TAGS[0])] | Annotated[ConversationalGolden, Tag(UNION_TAGS[1])],
    Discriminator(lambda fields: UNION_TAGS[isinstance(fields, dict) and "scenario" in fields]),
]


class Body(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class SubmittedCase(CaseRow):
    """A row of a `--cases` file. With `messages`, in OpenAI's chat format, it is a conversation."""

    golden_id: Id | None = Field(None, description="Pairs it with its repeats and with a baseline. Default: `id`.")
    repeat: Count = 1
    app_error: Label | None = Field(None, description="The application raised or timed out, which fails the case.")


class SubmittedTrace(Body):
    """An attempt whose case is rebuilt from traces: one, or one for each turn of a conversation."""

    trace_ids: Annotated[list[TraceId], Field(max_length=limits.MAX_TURNS)]
    golden: EitherGolden | None = None
    """What should have happened. With a `scenario`, the traces are a conversation's turns."""
    golden_id: Id | None = None
    """Default: that of `golden`, else the first trace's id."""
    repeat: Count = 1
    thread_id: Id | None = None
    """The id of a conversation."""
    stop_reason: StopReason | None = None
    error: Label | None = None
    """Why the application failed or, if `stop_reason` is `simulator_fault`, why the simulated user did."""
    divergence: Label | None = None
    """The call that a replayed attempt had no record of, which leaves it unchecked."""
    unasked: dict[Label, list[Any]] = {}
    """The tools whose sub-agents a replay answered for, each with the `grounds` of its recorded calls."""

    @model_validator(mode="before")
    @classmethod
    def _let_expectations_stand_alone(cls, data: Any) -> Any:
        """A golden that names its trace needs no input."""
        match data:
            case {"golden": {**golden}, "trace_ids": [str(first), *_]} if not golden.keys() & {"scenario", "input"}:
                return {**data, "golden": {**golden, "trace_id": first}}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.trace_ids and not (self.error and self.golden):
            raise ValueError("field trace_ids: is empty, which needs a `golden` and an `error` that says why")
        if len(self.trace_ids) > 1 and isinstance(self.golden, Golden):
            raise ValueError("field golden: several traces are a conversation, whose golden needs a `scenario`")
        if self.stop_reason in ("app_error", "simulator_fault") and not self.error:
            raise ValueError(f"field error: is required when stop_reason is {self.stop_reason}")
        return self


class RunPart(Body):
    """Some of a run's attempts."""

    cases: Annotated[list[SubmittedCase], Field(max_length=limits.MAX_ATTEMPTS_A_REQUEST, fail_fast=True)] = []
    traces: Annotated[list[SubmittedTrace], Field(max_length=limits.MAX_ATTEMPTS_A_REQUEST, fail_fast=True)] = []
    spans: str = Field("", json_schema_extra={"contentEncoding": "base64"})
    """Spans of `traces` that were not sent by OTLP, as one OTLP protobuf request in base64."""


class NewRun(RunPart):
    collection: Label
    """One of the server's collections."""
    planned: Count | None = None
    """How many attempts the run has, if more are to follow. Scoring starts when the last has come."""
    id: Annotated[str, StringConstraints(pattern=RUN_ID)] | None = None
    """By default the server chooses one. With its own, a client can send the request again without a second run."""
    name: Label | None = None
    """To find a baseline by, such as the branch."""
    app: Label | None = None
    git_commit: Label | None = None
    git_dirty: Annotated[bool, Field(strict=True)] | None = None
    dataset: Label | None = None
    dataset_version: Annotated[int, Field(ge=1, lt=2**31, strict=True)] | None = None
    goldens_digest: Label | None = None
    wait: Annotated[float, Field(ge=0, le=MAX_SPAN_WAIT_SECONDS, strict=True)] = 30
    """Seconds to wait for traces that are still on their way. One that does not come is an error."""
    await_service: Annotated[bool, Field(strict=True)] = False
    """Each trace's root span is the caller's, and the trace is whole only once the service has sent a child of it."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.planned or self.cases or self.traces):
            raise ValueError("field cases: a run needs `cases` or `traces`, or `planned` if they are to follow")
        if self.name and (self.name == "latest" or re.match(RUN_ID, self.name)):
            raise ValueError("field name: must be neither `latest` nor of the form of a run's id")
        return self


class GateRequest(Body):
    """Give a minimum, a baseline or both."""

    min_pass_rate: Share | None = None
    metric_minimums: dict[str, Share] = {}
    baseline: Label | None = None
    """The id of a run on this server, or a name: then the newest other run of that name."""
    tolerance: Share = DEFAULT_TOLERANCE
    """The drop from the baseline that is accepted."""
    max_unscored: Share = 0
    """The share of attempts that may have an error or lack evidence."""
    max_cost_increase: Annotated[float, Field(ge=0, lt=10)] | None = None
    """The rise from the baseline's mean cost that is accepted: 0.2 is 20% more."""
    max_latency_increase: Annotated[float, Field(ge=0, lt=10)] | None = None
    """The same for the mean latency."""


class UserTurnRequest(Body):
    golden: ConversationalGolden
    turns: Annotated[list[Turn], Field(max_length=limits.MAX_TURNS)] | None = None
    """The whole conversation so far, ending with the assistant's turn. Default: the golden's `turns`."""
    may_stop: Annotated[bool, Field(strict=True)] = True
    """False keeps the user from leaving, say before the application has spoken."""


class RunQuery(Body):
    wait: Annotated[float, Field(ge=0, le=limits.MAX_WAIT_SECONDS)] = 0
    """Seconds to hold the reply while the run is unfinished."""


class DatasetQuery(Body):
    version: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Default: the latest."""
