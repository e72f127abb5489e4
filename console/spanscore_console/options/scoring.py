"""The options by which a command is told its metrics and its judge."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from spanscore.paths import CONFIG_NAME, find_config, verdict_cache_path
from spanscore_console.escaping import for_terminal
from spanscore_console.options.common import EXISTING_FILE
from spanscore_scorer.engine import Engine
from spanscore_scorer.judging import Judge, Spend
from spanscore_scorer.metric import Metric
from spanscore_scorer.registry import DEFAULT_METRICS, choose_metrics

Command = Callable[..., Any]

_METRIC_OPTIONS = [
    click.option(
        "--metric",
        "metric_names",
        metavar="NAME",
        multiple=True,
        help=f"A built-in metric or module:function; may be repeated. Default: {', '.join(DEFAULT_METRICS)}.",
    ),
    click.option("--collection", metavar="NAME", help="A set of metrics with settings, from the config file."),
]
_JUDGE_OPTIONS = [
    click.option("--config", type=EXISTING_FILE, help=f"Default: {CONFIG_NAME} here, else beside the database."),
    click.option(
        "--judge", "judge_model", metavar="MODEL", help="Ask this model. Without it nothing is sent anywhere."
    ),
    click.option("--judge-url", metavar="URL", help="An OpenAI-compatible endpoint. Default: $OPENAI_BASE_URL."),
    click.option(
        "--judge-concurrency", type=click.IntRange(1), default=Judge.concurrency, metavar="N", show_default=True
    ),
    click.option("--max-cost", type=click.FloatRange(0), metavar="USD", help="Stop before the judge costs more."),
]


@dataclass(frozen=True)
class JudgeOptions:
    config: Path | None
    judge_model: str | None
    judge_url: str | None
    judge_concurrency: int
    max_cost: float | None

    def config_file(self, database: Path) -> Path:
        return self.config or find_config(database)

    def judge(self, database: Path, *, dry_run: bool = False) -> Judge | None:
        if self.judge_model is None:
            if self.judge_url or dry_run or self.max_cost is not None:
                raise click.UsageError("--judge-url, --max-cost and --dry-run need --judge MODEL.")
            return None
        return Judge(
            self.judge_model,
            base_url=self.judge_url,
            concurrency=self.judge_concurrency,
            max_cost=self.max_cost,
            cache=verdict_cache_path(database),
            config=self.config_file(database),
            dry_run=dry_run,
        )


@dataclass(frozen=True)
class ScoringOptions(JudgeOptions):
    metric_names: tuple[str, ...]
    collection: str | None

    def metrics(self, database: Path) -> list[Metric]:
        if self.config and self.collection is None and not self.metric_names:
            raise click.UsageError("--config needs --collection NAME, to say which of its collections to use.")
        return choose_metrics(self.metric_names, collection=self.collection, config=self.config_file(database))


def scoring_options(command: Command) -> Command:
    return _gathered(command, "scoring", ScoringOptions, [*_METRIC_OPTIONS, *_JUDGE_OPTIONS])


def judge_options(command: Command) -> Command:
    return _gathered(command, "judging", JudgeOptions, _JUDGE_OPTIONS)


def _gathered(
    command: Command, name: str, kind: type[JudgeOptions], options: Sequence[Callable[[Command], Command]]
) -> Command:
    """Adds the options, and passes them to the command as one argument."""

    @functools.wraps(command)
    def gathered(**given: Any) -> Any:
        chosen = kind(**{field.name: given.pop(field.name) for field in fields(kind)})
        return command(**{name: chosen}, **given)

    decorated: Command = gathered
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def spend_report(judge: Judge, spend: Spend) -> str:
    """What the judge took or, in a dry run, would take."""
    cost = "price unknown" if spend.cost is None else f"${spend.cost:,.4f}"
    return (
        f"{'Dry run, estimate for' if judge.dry_run else 'Judge'} {judge.model}: {spend.calls:,} calls "
        f"({spend.cached:,} more were cached), {spend.input_tokens:,} + {spend.output_tokens:,} tokens, {cost}."
    )


def judge_report(engine: Engine) -> str:
    if engine.client is None:
        return ""
    report = spend_report(engine.client.judge, engine.client.spend)
    if engine.related_models:
        judged = ", ".join(sorted(engine.related_models))
        report += f"\nThe judge is of the same family as the model judged ({judged}), and may favour its answers."
    return for_terminal(report)
