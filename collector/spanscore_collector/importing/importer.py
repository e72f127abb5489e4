"""Takes files and folders through admission and the inbox into the store."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from spanscore.errors import SpanscoreError
from spanscore.inbox import write_request
from spanscore.paths import config_path, database_path, find_config, inbox_path
from spanscore.redaction.config import read_redactor
from spanscore.room import why_no_room
from spanscore_collector.importing.files import NotOtlp, has_otlp_suffix, read_file
from spanscore_collector.otlp.admission import Admission, Piece
from spanscore_collector.otlp.decode import BadRequest
from spanscore_collector.otlp.limits import MIB
from spanscore_collector.otlp.signals import LOGS, TRACES, Signal
from spanscore_collector.otlp.sizing import fills_a_piece
from spanscore_collector.store import Store

DRAIN_AFTER_BYTES = 64 * MIB


@dataclass
class ImportReport:
    files: int = 0
    spans: int = 0
    """Read and admitted, counting those that the store already had."""
    logs: int = 0
    skipped: list[Path] = field(default_factory=list)
    """Found in a folder, and not OTLP."""
    problems: dict[Path, str] = field(default_factory=dict)
    """Files of which some or all could not be stored."""
    warnings: dict[Path, str] = field(default_factory=dict)


def import_paths(
    paths: Iterable[str | Path], *, db: str | Path | None = None, redact: Iterable[str] = ()
) -> ImportReport:
    """Stores all that can be read. A broken file is reported, not raised, and a store is made only if there is data."""
    database = database_path(db)
    redactor = read_redactor(config_path(database), find_config(database), rules=redact)
    report, loader = ImportReport(), _Loader(database)
    for path, is_named in _files(map(Path, paths), exclude=inbox_path(database)):
        if not is_named and not (has_otlp_suffix(path) and path.is_file()):
            report.skipped.append(path)
            continue
        admission, accepted, fault = Admission(redactor), Counter[Signal](), ""
        try:
            for piece in read_file(path, admission):
                loader.add(piece)
                accepted[piece.signal] += piece.records
        except (NotOtlp, BadRequest) as error:
            if isinstance(error, NotOtlp) and not is_named:
                report.skipped.append(path)
            else:
                fault = str(error)
        if note := "; ".join(filter(None, [fault, admission.losses()])):
            (report.problems if fault or admission.rejections else report.warnings)[path] = note
        report.files += accepted.total() > 0
        report.spans += accepted[TRACES]
        report.logs += accepted[LOGS]
    loader.finish()
    report.problems |= dict.fromkeys(loader.set_aside, "imported records that the database refused; they are kept here")
    return report


def _files(paths: Iterable[Path], *, exclude: Path) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was named rather than found in a folder."""
    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        for found in sorted(path.rglob("*")):
            if (found.is_symlink() or not found.is_dir()) and not found.resolve().is_relative_to(exclude):
                yield found, False


class _Loader:
    """Joins small requests into one inbox file, and drains often enough that the inbox stays small."""

    def __init__(self, database: Path) -> None:
        self.set_aside: list[Path] = []
        self._database = database
        self._store: Store | None = None
        self._pending = {TRACES: bytearray(), LOGS: bytearray()}
        self._pending_records: Counter[Signal] = Counter()
        self._undrained_bytes = 0

    def add(self, piece: Piece) -> None:
        signal = piece.signal
        self._pending[signal] += piece.body
        self._pending_records[signal] += piece.records
        if fills_a_piece(len(self._pending[signal]), self._pending_records[signal]):
            self._write(signal)

    def finish(self) -> None:
        for signal, pending in self._pending.items():
            if pending:
                self._write(signal)
        self._drain(is_last=True)

    def _write(self, signal: Signal) -> None:
        self._store = self._store or Store(self._database, create=True)
        if reason := why_no_room(self._database, self._undrained_bytes):
            raise SpanscoreError(f"the import stopped, because {reason}, then run it again: nothing is stored twice")
        body = bytes(self._pending[signal])
        self._pending[signal].clear()
        del self._pending_records[signal]
        write_request(self._store.inbox, body, signal=signal.name, imported=True)
        self._undrained_bytes += len(body)
        if self._undrained_bytes >= DRAIN_AFTER_BYTES:
            self._drain()

    def _drain(self, *, is_last: bool = False) -> None:
        if self._store:
            rejected = self._store.drain(long_traces=is_last).rejected
            self.set_aside += [request for request in rejected if ".imported." in request.name]
        self._undrained_bytes = 0
