"""Processes that make the batches of a large backlog, so that the other cores decode and rebuild too.

The caller alone writes, in the order of the inbox. If a worker fails, the caller makes its batches instead.
"""

import pickle
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue

from spanscore_collector.children import Child, join_parent, usable_cores
from spanscore_collector.store.ingest import drain
from spanscore_collector.store.ingest.drain import Batch
from spanscore_collector.store.ingest.process_tuning import tuned_for_draining

MOST_WORKERS = 3
"""Writing is a third of the work, so more would only wait."""
FEWEST_RECORDS = 40_000
"""Fewer are stored sooner than the workers pay for their start."""
_FULLNESS = 0.9  # of a share, against the first batch, so that few shares spill into a second one


def batches(config: Path, files: list[Path]) -> Generator[Batch, None, None]:
    """As `drain.batches`. The first batch tells how much work the rest is."""
    rest, count = iter(files), min(usable_cores(), MOST_WORKERS)
    first = Batch(config, rest)
    shares = list(_shares(rest, first.size * _FULLNESS))
    if count < 2 or len(shares) * first.records < FEWEST_RECORDS:
        yield from drain.batches(config, (file for share in shares for file in share), first)
        return
    with ExitStack() as stack:
        free: SimpleQueue[Child] = SimpleQueue()
        children = [Child(__name__, pickle.dumps(config)) for _ in range(count)]
        for child in children:
            stack.callback(child.reap)
            free.put(child)
        waiters = stack.enter_context(ThreadPoolExecutor(count, thread_name_prefix="spanscore-drain"))
        for child in children:
            stack.callback(child.process.kill)

        def make(share: list[Path]) -> list[Batch]:
            child = free.get()
            child.send(pickle.dumps(share))
            reply = next(child.messages(), None)
            free.put(child)
            return pickle.loads(reply) if reply else []

        ahead = deque((share, waiters.submit(make, share)) for share in shares[: count + 1])
        later = iter(shares[count + 1 :])
        yield first
        while ahead:
            share, making = ahead.popleft()
            made = making.result()
            if following := next(later, None):
                ahead.append((following, waiters.submit(make, following)))
            yield from made or drain.batches(config, share)


def _shares(files: Iterable[Path], least_bytes: float) -> Iterator[list[Path]]:
    share: list[Path] = []
    size = 0
    for file in files:
        with suppress(OSError):
            size += file.stat().st_size
        share.append(file)
        if size >= least_bytes:
            yield share
            share, size = [], 0
    if share:
        yield share


@tuned_for_draining()
def main() -> None:
    messages: SimpleQueue[bytes] = SimpleQueue()
    settings, parent = join_parent(bytes, messages.put)
    while True:
        config, share = pickle.loads(settings), pickle.loads(messages.get())
        try:
            parent.send(pickle.dumps(list(drain.batches(config, share))))
        except Exception:  # the caller will meet it too, and knows how to report it
            parent.send(None)


if __name__ == "__main__":
    main()
