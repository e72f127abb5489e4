"""Times every command, public Python name, route and page on a tiny store and on a large one, worst growth first.

On the large store the inputs are also ten times as large. A job's excess is the ratio of its two CPU times over the
ratio of what it may grow with: nothing, its input or the store. Exits with 1 if a job fails, or anything has no job.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from timing import commands, functions, routes
from timing.bench import Bench, bench_for
from timing.jobs import Grows, Job, Timing, timing_of
from timing.stores import built

INPUT_GROWTH = 10


def jobs_for(bench: Bench, *, whole: bool) -> list[Job]:
    """Those with inputs come last: they add to the latest traffic, and more on the large store than on the small."""
    jobs = [*functions.jobs(bench), *routes.jobs(bench), *commands.jobs(bench)]
    public = {*functions.names(), *routes.names(bench.store), *commands.names()}
    if whole and (missing := public.difference(*(job.covers for job in jobs))):
        sys.exit(f"Nothing in benchmarks/timing/ times {', '.join(sorted(missing))}.")
    return sorted(jobs, key=lambda job: job.grows == Grows.WITH_INPUT)


def time_jobs(database: Path, scale: int, options: argparse.Namespace) -> dict[str, tuple[Job, Timing | None]]:
    timings = {}
    with bench_for(database, scale) as bench:
        for job in jobs_for(bench, whole=not options.only):
            if job.grows not in options.grows or not re.search(options.only, job.name):
                continue
            try:
                timings[job.name] = job, (timing := timing_of(job))
                print(f"{timing.ms:>10,.1f} ms, CPU {timing.cpu_ms:>10,.1f}  {job.name}", file=sys.stderr)
            except Exception as error:
                timings[job.name] = job, None
                print(f"FAILED {job.name}: {error!r:.1000}", file=sys.stderr)
    return timings


def print_table(results: list[tuple[Job, Timing, Timing]], store_growth: float) -> None:
    allowed = {Grows.NOT: 1, Grows.WITH_INPUT: INPUT_GROWTH, Grows.WITH_STORE: store_growth}
    rows = []
    for job, small, large in results:
        ratio = large.cpu_ms / small.cpu_ms
        times = "".join(f"{ms:>11,.1f}" for ms in (small.ms, large.ms, small.cpu_ms, large.cpu_ms))
        line = f"{ratio:>8.1f}  {job.grows:<9}{times}  {job.name}"
        if job.target_ms:
            line += (
                f"  [target <= {job.target_ms:g} ms: {'met' if max(small.ms, large.ms) <= job.target_ms else 'MISSED'}]"
            )
        rows.append((ratio / allowed[job.grows], line))
    heads = "".join(f"{head:>11}" for head in ("small ms", "large ms", "small CPU", "large CPU"))
    print(f"{'excess':>7}{'ratio':>8}  {'grows':<9}{heads}  job")
    for excess, line in sorted(rows, reverse=True):
        print(f"{excess:>7.2f}{line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=1000, metavar="SPANS", help="of traffic, beside the landmarks")
    parser.add_argument("--large", type=int, default=2_000_000, metavar="SPANS")
    parser.add_argument("--keep", type=Path, help="a folder in which the stores are kept, and found again")
    parser.add_argument("--only", default="", metavar="PATTERN", help="time the jobs whose names match")
    parser.add_argument("--grows", nargs="+", type=Grows, choices=list(Grows), default=list(Grows), help="or these")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        small = time_jobs(built(folder / str(options.small), options.small), 1, options)
        large = time_jobs(built(folder / str(options.large), options.large), INPUT_GROWTH, options)
    results = [(job, timing, large[name][1]) for name, (job, timing) in small.items()]
    print_table([result for result in results if None not in result], options.large / options.small)
    if failed := [result[0].name for result in results if None in result]:
        sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
