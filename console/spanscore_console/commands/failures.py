"""`spanscore failures`."""

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import structs

from spanscore_collector.store import Selection, Store
from spanscore_console.escaping import for_terminal, one_line
from spanscore_console.options.common import db_option, format_option, since_option, where_option
from spanscore_console.options.scoring import JudgeOptions, judge_options, spend_report
from spanscore_console.rows import write_rows
from spanscore_console.terminal.causes import described, print_causes
from spanscore_scorer import failures
from spanscore_scorer.failures import Cause, FailedCase

SHOWN_IN_A_TABLE = 30
PREVIEW_CHARS = 70


@click.command("failures")
@click.argument("failure_id", metavar="[ID]", required=False)
@click.option("--run", "reference", metavar="RUN", help="Group this run's failures: an id, a name or `latest`.")
@where_option
@since_option
@click.option("--limit", type=click.IntRange(1), metavar="N", help=f"Default: all, or {SHOWN_IN_A_TABLE} in a table.")
@click.option("--webhook", metavar="URL", help="Post each new cause here as JSON, once.")
@judge_options
@format_option
@db_option
def command(
    failure_id: str | None,
    reference: str | None,
    where: str | None,
    since: str | None,
    limit: int | None,
    webhook: str | None,
    judging: JudgeOptions,
    row_format: str,
    db: Path | None,
) -> None:
    """Group what failed a metric, crashed or got a thumbs-down by its cause. With an ID, list that cause's cases.

    No judge is needed. One that is named words the titles, and joins judged failures whose reasons say the same.
    """
    if reference and (where or since or webhook or judging.judge_model):
        raise click.UsageError("--where, --since, --webhook and --judge are for live traffic, and not for --run.")
    if webhook and failure_id is not None:
        raise click.UsageError("--webhook posts all new causes; give it without an ID.")
    if webhook:
        from spanscore_scorer.trends import check_webhook

        check_webhook(webhook)
    store, selection = Store(db), Selection(where, since)
    limit = limit or (SHOWN_IN_A_TABLE if row_format == "table" else None)
    if judge := judging.judge(store.path):
        review = failures.review_causes(store, judge, selection)
        notes = [f"The judge joined {review.joined} and titled {review.titled}.", spend_report(judge, review.spend)]
        notes += [f"Left as it was: {error}" for error in dict.fromkeys(review.errors)]
        click.echo(for_terminal("\n".join(notes)), err=True)
    if reference:
        _of_run(store, reference, failure_id, limit, row_format)
    elif failure_id is not None:
        cause = failures.find_cause(store, failure_id, selection)
        _print_cases(cause, failures.cases_of(store, cause.id, selection, limit=limit), row_format)
    else:
        causes = failures.find_causes(store, selection)
        if not causes:
            hint = "`spanscore score` scores traffic, and --run latest groups a run's failures."
            click.echo(f"No matching case of live traffic has failed, crashed or got a thumbs-down. {hint}", err=True)
        print_causes(causes, limit, row_format)
        if webhook:
            sent = failures.announce_causes(store, causes, webhook, scope=where)
            click.echo(f"New causes sent to the webhook: {len(sent)}.", err=True)


def _of_run(store: Store, reference: str, failure_id: str | None, limit: int | None, row_format: str) -> None:
    from spanscore_scorer.runs import load_run

    run = load_run(reference, db=store)
    causes = failures.causes_of_run(run)
    if failure_id is not None:
        cases = failures.cases_of_run(run, failure_id)
        _print_cases(next(one for one in causes if one.id == failure_id.strip().lower()), cases[:limit], row_format)
        return
    if not causes:
        click.echo(f"No attempt of run {run.id} failed.", err=True)
    print_causes(causes, limit, row_format)


def _print_cases(cause: Cause, cases: Sequence[FailedCase], row_format: str) -> None:
    if row_format != "table":
        write_rows(FailedCase.__struct_fields__, map(structs.astuple, cases), row_format)
        return
    click.echo(described(cause))
    rows = [
        [case.case_id, f"{case.start_time:%Y-%m-%d %H:%M}", one_line(case.input or "", PREVIEW_CHARS), _why(case)]
        for case in cases
    ]
    write_rows(["case_id", "start_time", "input", "reason"], rows, row_format)
    if len(cases) < cause.count:
        click.echo(f"\n{cause.count - len(cases):,} more are past --limit.")


def _why(case: FailedCase) -> str:
    return one_line(f'{case.reason} The user wrote "{case.comment}"' if case.comment else case.reason, 300)
