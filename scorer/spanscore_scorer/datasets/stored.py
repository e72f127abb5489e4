"""Goldens kept in the store under a name. Every change is a new version, and old ones stay as they were."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import json

from spanscore.errors import NotFound, SpanscoreError
from spanscore.paths import database_path
from spanscore_collector.store import Store, tables
from spanscore_collector.store.masking import masked_record, redactor_of
from spanscore_scorer.goldens import AnyGolden, Golden, as_goldens, golden_fields, golden_ids, goldens_digest
from spanscore_scorer.wording import counted

Database = Store | str | os.PathLike[str] | None

SOURCE_KEYS = ("source_user_id", "source_session_id")
"""In the metadata of a golden made from traffic: what an erasure request finds it by."""

_log = logging.getLogger(__name__)
_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class Dataset:
    name: str
    version: int
    goldens: Sequence[AnyGolden]

    def __iter__(self) -> Iterator[AnyGolden]:
        return iter(self.goldens)

    def __len__(self) -> int:
        return len(self.goldens)


class Added(NamedTuple):
    dataset: Dataset
    added: int


def open_store(db: Database, *, create: bool = False) -> Store:
    """By default the one that `spanscore.init(db=...)` named, so that runs are looked for where they were stored."""
    if isinstance(db, Store):
        return db
    runtime = sys.modules.get("spanscore.tracing.runtime")  # slow to import, and `init` cannot have run without it
    if db is None and runtime and runtime.active:
        db = runtime.active.database
    return Store(db, create=create)


def save_dataset(name: str, goldens: Iterable[Any], *, db: Database = None) -> Dataset:
    """Makes them the next version, unless the latest has the same content."""
    checked = as_goldens(goldens)
    _check(name, checked)
    with open_store(db, create=True).write() as con:
        return _save(con, name, _as_stored(con, checked))


def add_to_dataset(name: str, goldens: Iterable[Any], *, db: Database = None) -> Added:
    """Makes a version with these added, leaving out those whose id or input the dataset has already."""
    offered = as_goldens(goldens)
    _check(name, offered)
    with open_store(db, create=True).write() as con:
        latest = _load(con, name, None)
        kept = _as_stored(con, latest or ())
        known = {key for golden in kept for key in _identities(golden)}
        new = []
        for golden in _as_stored(con, offered):
            if known.isdisjoint(keys := _identities(golden)):
                known.update(keys)
                new.append(golden)
        return Added(_save(con, name, kept + new), len(new))


def replace_golden(name: str, old: AnyGolden | None, new: AnyGolden | None, *, db: Database = None) -> Dataset:
    """Makes a version in which `new` stands where `old` did. Either may be None, to add or to remove one."""
    with open_store(db).write() as con:
        goldens = _as_stored(con, _load(con, name, None) or ())
        if old is not None and (old := _as_stored(con, [old])[0]) not in goldens:
            raise SpanscoreError(f"someone has changed or removed this golden of {name} meanwhile; open it again")
        position = len(goldens) if old is None else goldens.index(old)
        goldens[position : position + 1] = _as_stored(con, [new] if new else [])
        return _save(con, name, as_goldens(goldens))


def same_input(goldens: Iterable[AnyGolden], golden: AnyGolden) -> AnyGolden | None:
    """The one of `goldens` that makes `add_to_dataset` leave `golden` out."""
    keys = _identities(golden)
    return next((known for known in goldens if not keys.isdisjoint(_identities(known))), None)


def pull_dataset(name: str, version: int | None = None, *, db: Database = None) -> Dataset:
    """The latest version unless one is given, here or as "name@3"."""
    if match := re.fullmatch(r"(.*)@v?([0-9]{1,9})", name):
        name, version = match[1], int(match[2])
    store = open_store(db)
    with store.read() as con:
        dataset = _load(con, name, version)
    if dataset is None:
        wanted = name if version is None else f"{name}@{version}"
        raise NotFound(f"no dataset {wanted!r} in {store.path}; `spanscore dataset list` shows them")
    return dataset


def goldens_so_far(name: str, *, db: str | os.PathLike[str] | None = None) -> Sequence[AnyGolden]:
    """Of a dataset that is about to be added to, and so need not exist yet."""
    _check_name(name)
    with suppress(NotFound):
        return pull_dataset(name, db=db).goldens if database_path(db).exists() else ()
    return ()


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise SpanscoreError(f"{name!r} cannot name a dataset: use up to 100 letters, digits, dots and dashes")


def _check(name: str, goldens: Sequence[AnyGolden]) -> None:
    _check_name(name)
    if not goldens:
        raise SpanscoreError(f"there are no goldens to put in {name}")


def _as_stored(con: DuckDBPyConnection, goldens: Iterable[AnyGolden]) -> list[AnyGolden]:
    """The store masks what it is given, so versions and duplicates are told by the masked text."""
    redactor, stored, changed = redactor_of(con), [], 0
    for golden in goldens:
        fields = golden_fields(golden)
        is_changed = redactor.might_match(json.encode(fields)) and (masked := masked_record(fields, redactor)) != fields
        stored.append(type(golden).model_validate(masked) if is_changed else golden)
        changed += is_changed
    if changed:
        _log.warning("Secrets or personal data in %s are stored masked, and are run so.", counted(changed, "golden"))
    return stored


def _identities(golden: AnyGolden) -> set[str]:
    if isinstance(golden, Golden):
        given = " | ".join([*(turn.content for turn in golden.turns), golden.input or str(golden.trace_id)])
    else:
        given = str(golden.user_turns or (golden.scenario, golden.user_description, golden.turns))
    # The same question is another test where a tool failed.
    given += "".join(
        sorted({f" | {call.name} {call.error_type}" for call in golden.recorded_calls or () if call.error_type})
    )
    return {"input " + " ".join(given.casefold().split()), *([f"id {golden.id}"] if golden.id else [])}


def _load(con: DuckDBPyConnection, name: str, version: int | None) -> Dataset | None:
    query = "SELECT max(version) FROM datasets WHERE name = ? AND version = coalesce(?, version)"
    if (version := tables.scalar(con, query, [name, version])) is None:
        return None
    query = "SELECT golden FROM goldens WHERE dataset = ? AND version = ? ORDER BY position"
    rows = con.execute(query, [name, version]).fetchall()
    return Dataset(name, version, as_goldens(json.decode(golden) for (golden,) in rows))


def _save(con: DuckDBPyConnection, name: str, goldens: Sequence[AnyGolden]) -> Dataset:
    latest, content = _load(con, name, None), goldens_digest(goldens)
    if latest is not None and goldens_digest(latest) == content:
        return latest
    version = 1 if latest is None else latest.version + 1
    tables.insert_rows(con, "datasets", [(name, version, datetime.now(UTC), len(goldens), content)])
    rows = [
        (
            *(name, version, position, golden_id),
            golden.input if isinstance(golden, Golden) else golden.scenario,
            json.encode(golden_fields(golden)).decode(),
            *(str(golden.metadata[key]) if key in golden.metadata else None for key in SOURCE_KEYS),
        )
        for position, (golden_id, golden) in enumerate(zip(golden_ids(goldens), goldens, strict=True), 1)
    ]
    tables.insert_rows(con, "goldens", rows)
    return Dataset(name, version, goldens)
