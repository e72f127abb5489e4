"""`python -m spanscore_collector.store DB` stores what waits in the inbox, unless another such process is at it."""

import sys

from filelock import FileLock, Timeout

from spanscore.errors import SpanscoreError
from spanscore.inbox import waiting
from spanscore_collector.store import Store
from spanscore_collector.store.ingest.process_tuning import tuned_for_draining


@tuned_for_draining()
def main(db: str | None) -> int:
    try:
        store = Store(db)
        if waiting(store.inbox):
            with FileLock(store.inbox / "drain.lock", mode=0o600, blocking=False):
                while waiting(store.inbox):
                    store.drain(long_traces=False)
    except Timeout:
        return 0
    except (SpanscoreError, OSError) as error:
        print(f"spanscore: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else None))
