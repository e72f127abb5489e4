"""The options by which `score` is told its sample, and the traffic to draw it from."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from spanscore_scorer.sampling import Sample

exports_option = click.option(
    "--export",
    "exports",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    help="Take the traces from this Parquet export, and keep only scores in --db; may be repeated.",
)

_OPTIONS = [
    click.option("--sample", "rate", type=float, metavar="RATE", help="Score this share of the cases, such as 0.05."),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Score a random N traces, or sessions."),
    click.option(
        "--budget",
        type=click.FloatRange(0, min_open=True),
        metavar="USD",
        help="Score as large a sample as the judge can for this much.",
    ),
    click.option("--by-session", is_flag=True, help="Take or leave the traces of a session together."),
    click.option(
        "--stratify",
        "strata",
        metavar="NAME",
        multiple=True,
        help="Share the sample equally by route, model, version, another column or metadata.KEY; may be repeated.",
    ),
    click.option("--all-failures", is_flag=True, help="Also take every case that errored or failed a free metric."),
    click.option(
        "--oversample-failures",
        "factor",
        type=click.FloatRange(1),
        metavar="FACTOR",
        help="Make those cases this many times as likely instead.",
    ),
]


def sampling_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, and passes them to the command as `sample` and `budget`."""

    @functools.wraps(command)
    def gathered(
        rate: float | None,
        limit: int | None,
        budget: float | None,
        by_session: bool,
        strata: tuple[str, ...],
        all_failures: bool,
        factor: float | None,
        **others: Any,
    ) -> Any:
        if (rate, limit, budget) == (None, None, None) and (by_session or strata or all_failures or factor):
            raise click.UsageError("To say how a sample is drawn, also give its size: --sample, --limit or --budget.")
        if all_failures and factor:
            raise click.UsageError("Give --all-failures or --oversample-failures, not both.")
        sample = Sample(
            rate=1.0 if rate is None else rate,
            limit=limit,
            by_session=by_session,
            strata=strata,
            failures=math.inf if all_failures else factor or 1.0,
        )
        return command(sample=sample, budget=budget, **others)

    return functools.reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), gathered)
