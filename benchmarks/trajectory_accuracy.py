"""Accuracy of the tool metrics on tau-bench runs (Sierra, MIT), whose success is known from an automatic reward."""

import json
from pathlib import Path

import click
from msgspec import structs

from spanscore_collector.case import Case, Expected, ExpectedTool
from spanscore_collector.rebuild.transcript import read_transcript
from spanscore_scorer.metrics.agents.error_recovery import ErrorRecovery
from spanscore_scorer.metrics.agents.loop_detection import LoopDetection
from spanscore_scorer.metrics.tools.tool_correctness import ToolCorrectness
from spanscore_scorer.statistics.agreement import agreement

DATASETS = Path(__file__).resolve().parents[2] / "shared" / "datasets"
LOOK_UPS = ("get_*", "search_*", "find_*", "list_*", "calculate", "think", "transfer_*")


def read_runs(path: Path) -> list[tuple[Case, bool]]:
    runs = []
    for row in map(json.loads, path.read_text("utf-8").splitlines()):
        tools = tuple(ExpectedTool(tool["name"], tool["arguments"]) for tool in row["expected_tools"])
        case = read_transcript(str(row["id"]), row["messages"])
        runs.append((structs.replace(case, expected=Expected(tools=tools)), bool(row["success"])))
    return runs


def planted_runs() -> list[tuple[Case, bool]]:
    """Each right run, and a failed one in which its last call is left out or is made four times.

    The expected calls are the right run's own, so only the false alarms of loops and recovery say much.
    """
    from written_cases import written_cases

    runs = []
    for number, case in enumerate(case for case in written_cases() if case.tools_called and not case.turns):
        *earlier, last = case.tools_called
        tools = tuple(ExpectedTool(call.name, call.arguments) for call in case.tools_called)
        right = structs.replace(case, expected=Expected(tools=tools))
        runs += [(right, True), (structs.replace(right, tools_called=(*earlier, *[last] * (number % 2 * 4))), False)]
    return runs


@click.command(help=__doc__)
@click.option("--datasets", type=click.Path(file_okay=False, path_type=Path), default=DATASETS)
@click.option("--written", is_flag=True, help="Use the model-written examples of this repository instead.")
@click.option("--show", is_flag=True, help="Print each run on which a metric and the reward disagree.")
def main(datasets: Path, written: bool, show: bool) -> None:
    if written:
        sets = {"model-written, with planted faults": planted_runs()}
    else:
        sets = {path.stem: read_runs(path) for path in sorted(datasets.glob("trajectories-*.jsonl"))}
    if not sets:
        raise click.UsageError(f"{datasets} holds no trajectories-*.jsonl; pass --datasets or --written")
    for name, runs in sets.items():
        successes = [success for _, success in runs]
        print(f"{name}: {len(runs)} runs, {sum(successes)} successful")

        tools = [ToolCorrectness(ignore=() if written else LOOK_UPS).measure(case) for case, _ in runs]
        found = agreement([bool(result.passed) for result in tools], successes)
        assert found.balanced_accuracy
        print(
            "  tool_correctness balanced accuracy {:.3f} ({:.3f}-{:.3f}), target 0.92".format(*found.balanced_accuracy)
        )
        for (case, success), result in zip(runs, tools, strict=True):
            if show and bool(result.passed) != success:
                print(f"    {case.id} (success: {success}): {result.reason}")

        for metric, target in ((LoopDetection(), ", target at most 1% of the successful"), (ErrorRecovery(), "")):
            results = [(case, success, metric.measure(case)) for case, success in runs]
            counts = []
            for wanted, label in ((True, "successful"), (False, "failed")):
                verdicts = [result.passed for _, success, result in results if success == wanted]
                counts.append(f"{verdicts.count(False)} of {len(verdicts) - verdicts.count(None)} {label}")
            print(f"  {metric.name} flags {' and '.join(counts)} runs that it applies to{target}")
            for case, success, result in results:
                if show and success and result.passed is False:
                    print(f"    {case.id}, turn {result.turn}: {result.reason}")


if __name__ == "__main__":
    main()
