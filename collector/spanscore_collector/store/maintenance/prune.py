"""Erases traces, and everything that quotes them.

A user's traces are those with that user_id, or with it as user.id or enduser.id in any span or log record, and the
turns of their conversations that name no user, even if the turn that named them has aged out. A session's are found
likewise, also by session.id and gen_ai.conversation.id. Log records outside any trace, and rejected requests, go by
their age or by those ids. What a killed backup or export left goes too.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from duckdb import DuckDBPyConnection
from msgspec import Struct

from spanscore.errors import SpanscoreError
from spanscore.inbox import written_ns
from spanscore.paths import verdict_cache_path
from spanscore_collector.store.access import database
from spanscore_collector.store.errors import NoRoom, StoreError, lacks_room
from spanscore_collector.store.ingest import leftovers
from spanscore_collector.store.maintenance import choice, copies
from spanscore_collector.store.maintenance.choice import Ages, Choice
from spanscore_collector.store.maintenance.compaction import adopt, check_platform, copy_of, rewrite
from spanscore_collector.store.maintenance.copies import Copy
from spanscore_collector.store.maintenance.masked_ids import MaskedIds
from spanscore_collector.store.store import Store
from spanscore_collector.store.tables import scalar

ABANDONED_SECONDS = 60
_FULLEST, _AIM, _EMPTIEST = 0.9, 0.8, 0.6  # of a size limit, after pruning to it
_GUESSES = 5


class Pruned(Struct, kw_only=True):
    traces: int = 0
    spans: int = 0
    loose_logs: int = 0
    """Log records outside any trace."""
    spared: int = 0
    """Old traces that stay because they are labelled, or are in a named run."""
    before: datetime | None = None
    """By age or size, how far the erasing went."""
    bytes_before: int = 0
    bytes_after: int = 0
    unknown: list[tuple[str, str]] = []
    """Each column and id that was asked for, but that no stored trace had."""
    shared: list[tuple[str, str]] = []
    """Each id that was found under a short tag, which another may share, and that tag."""
    copies: list[Copy] = []
    """The backups, exports and reports that may still hold what was erased."""

    def summary(self) -> str:
        said = f"{self.traces:,} traces ({self.spans:,} spans)"
        if self.loose_logs:
            said += f" and {self.loose_logs:,} log records outside them"
        if self.before and (self.traces or self.loose_logs):
            said += f", from up to {self.before.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        if self.bytes_after != self.bytes_before:
            said += f". The database went from {self.bytes_before / 1e6:,.1f} MB to {self.bytes_after / 1e6:,.1f} MB"
        if self.spared:
            said += f". {self.spared:,} old traces stay, because they are labelled or in a named run"
        return said + "."


def prune(
    store: Store,
    *,
    before: datetime | None = None,
    max_bytes: int | None = None,
    users: Sequence[str] = (),
    sessions: Sequence[str] = (),
    include_kept: bool = False,
    routine: bool = False,
    dry_run: bool = False,
) -> Pruned:
    """Erases the traces that started before a time, the oldest beyond a size, or those of some users and sessions.

    By age or size, named runs and labelled traces stay unless `include_kept` is set. The file is rewritten, which
    a `routine` call skips when nothing was due. An interrupted call has erased all of it or nothing.
    """
    if [before is not None, max_bytes is not None, bool(users or sessions)].count(True) != 1:
        raise SpanscoreError("say what to erase: an age, a size, or users and sessions")
    if not dry_run:
        check_platform()
        copies.remove_unfinished(store)
    pruning = _Pruning(store, routine=routine, dry_run=dry_run)
    work: Callable[[DuckDBPyConnection, Path], None]
    if max_bytes is not None:
        work = partial(pruning.to_size, max_bytes, not include_kept)
    elif before is not None:
        work = partial(pruning.by_age, before, not include_kept)
    else:
        work = partial(pruning.of_people, {"user_id": users, "session_id": sessions})
    is_drained = routine or _drain_if_room(store)
    pruned = pruning.pruned
    pruned.bytes_before = store.path.stat().st_size if store.path.exists() else 0
    rewrite(store, work)
    if not is_drained and not dry_run:
        # What could not be stored for lack of room may hold more of the same.
        if _drain_if_room(store):
            pruning.routine = True
            rewrite(store, work)
        elif users or sessions:
            raise NoRoom(
                f"{pruned.traces:,} stored traces are erased, but there is no room to store and search the requests "
                f"in {store.inbox}. Make room with `spanscore prune --older-than`, then run this again."
            )
    pruned.bytes_after, pruned.copies = store.path.stat().st_size, copies.existing(store)
    return pruned


def _drain_if_room(store: Store) -> bool:
    try:
        store.drain(long_traces=False)
    except (StoreError, OSError) as error:
        if not lacks_room(error):
            raise
        return False
    return True


class _Pruning:
    """Each way of choosing works on the database at `path`, which may be a copy of the store's."""

    def __init__(self, store: Store, *, routine: bool, dry_run: bool) -> None:
        self._store = store
        self._dry_run = dry_run
        self._found: set[tuple[str, str]] = set()
        self.routine = routine
        self.pruned = Pruned()

    def by_age(self, before: datetime, spare: bool, con: DuckDBPyConnection, path: Path) -> None:
        self._erase(con, path, Ages(con, spare=spare).older_than(before), [])

    def of_people(self, ids: dict[str, Sequence[str]], con: DuckDBPyConnection, path: Path) -> None:
        masked, forms = MaskedIds(self._store.path), {column: list[str]() for column in ids}
        asked = [(column, name) for column, names in ids.items() for name in sorted(set(names))]
        spellings = {(column, name): (masked.exact(name), masked.short(name)) for column, name in asked}
        for (column, _), (exact, short) in spellings.items():
            forms[column] += exact | short
        stored = {column: choice.stored_ids(con, column, names) for column, names in forms.items()}
        for (column, name), (exact, short) in spellings.items():
            if stored[column] & (exact | short):
                self._found.add((column, name))
            shared = {(name, tag) for tag in stored[column] & short}
            self.pruned.shared = sorted(shared.union(self.pruned.shared))
        self.pruned.unknown = [one for one in asked if one not in self._found]
        chosen = choice.of_people(con, forms["user_id"], forms["session_id"])
        self._erase(con, path, chosen, [*forms["user_id"], *forms["session_id"]])

    def to_size(self, max_bytes: int, spare: bool, con: DuckDBPyConnection, path: Path) -> None:
        """How well traces compress differs a hundredfold. So each guess is measured, and a bad one is not adopted."""
        if path.stat().st_size <= max_bytes:
            return
        used = scalar(con, "SELECT used_blocks * block_size FROM pragma_database_size() WHERE used_blocks > 0")
        ages, too_little, enough = Ages(con, spare=spare), 0.0, 1.0
        share = max(0.0, 1 - _AIM * max_bytes / used)
        if self._dry_run:
            self._count(ages.oldest(share))
            return
        for guesses_left in reversed(range(_GUESSES + 1)):
            chosen = ages.oldest(share)
            with copy_of(con, path, chosen.edits) as new:
                fullness = new.stat().st_size / max_bytes
                if fullness <= _FULLEST and (fullness >= _EMPTIEST or not share or not guesses_left):
                    self._adopt(con, path, new, chosen, [])
                    return
            too_little, enough = (share, enough) if fullness > _FULLEST else (too_little, share)
            share = (too_little + enough) / 2 if guesses_left > 1 else enough
        raise StoreError(
            f"nothing was erased: even without the traces that may go, {self._store.path} would take "
            f"{fullness * max_bytes / 1e6:,.1f} MB. Raise the limit, or add --include-kept."
        )

    def _erase(self, con: DuckDBPyConnection, path: Path, chosen: Choice, names: Sequence[str]) -> None:
        if self._dry_run:
            self._count(chosen)
        elif self.routine and not (chosen.traces or chosen.loose_logs):
            _remove_unstored(con, self._store.inbox, chosen.before, names)
        else:
            with copy_of(con, path, chosen.edits) as new:
                self._adopt(con, path, new, chosen, names)

    def _adopt(self, con: DuckDBPyConnection, path: Path, new: Path, chosen: Choice, names: Sequence[str]) -> None:
        # The other files go first: once the rows are gone, a second attempt would not know what to look for.
        _remove_unstored(con, self._store.inbox, chosen.before, names)
        if chosen.traces or names:
            _remove_verdicts(self._store.path)
        adopt(path, new)
        self._count(chosen)

    def _count(self, chosen: Choice) -> None:
        pruned = self.pruned
        pruned.traces += chosen.traces
        pruned.spans += chosen.spans
        pruned.loose_logs += chosen.loose_logs
        pruned.spared, pruned.before = chosen.spared, chosen.before


def _remove_verdicts(path: Path) -> None:
    cache = verdict_cache_path(path)
    leftovers.remove(file for file in path.parent.iterdir() if file.name.startswith(cache.name))


def _remove_unstored(con: DuckDBPyConnection, inbox: Path, before: datetime | None, names: Sequence[str]) -> None:
    """Rejected requests cannot be read, so they go whole if they are old or hold one of the ids anywhere."""
    rejected = list(inbox.glob(f"{database.REJECTED}/[0-9]*.pb"))
    marks = [name.encode() for name in names]
    if rejected and marks:
        erased = con.execute("SELECT trace_id FROM erased WHERE trace_id IS NOT NULL").fetchall()
        marks += [bytes.fromhex(trace_id) for (trace_id,) in erased]
    for file in rejected:
        content = file.read_bytes() if marks else b""
        if (before and written_ns(file) < before.timestamp() * 1e9) or any(mark in content for mark in marks):
            file.unlink()
    # Killed processes leave half-written requests, and rows that a query spilled to disk.
    for pattern in leftovers.HALF_WRITTEN, f"{database.SPILL_PREFIX}*":
        leftovers.remove_abandoned(inbox, pattern, after_seconds=ABANDONED_SECONDS)
