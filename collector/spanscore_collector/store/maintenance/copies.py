"""The backups, exports and reports that were made of a store. Erasure cannot reach them, but it can name them."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import DecodeError, Struct, json

from spanscore_collector.store.access import replacement, staging
from spanscore_collector.store.store import Store

Kind = Literal["backup", "export", "report"]


class Copy(Struct, frozen=True):
    kind: Kind
    path: str


def note_copy(store: Store, kind: Kind, path: str | os.PathLike[str]) -> None:
    """Before it is written, so that what a crash leaves of it is found too. A read-only store keeps no notes."""
    with suppress(OSError, UnicodeError):
        copy = Copy(kind, str(Path(path).resolve()))
        if copy not in _noted(store):
            store.inbox.mkdir(mode=0o700, exist_ok=True)
            with open(_notes(store), "ab", opener=partial(os.open, mode=0o600)) as file:
                file.write(b"\n" + json.encode(copy))


def existing(store: Store) -> list[Copy]:
    """With those that are still being written."""
    return [copy for copy in _noted(store) if any(map(os.path.exists, [Path(copy.path), *_hidden_folders(copy)]))]


def remove_unfinished(store: Store) -> None:
    """What a killed backup or export left in its hidden folder. Near the database, also that of an unnoted one."""
    folders = [folder for copy in _noted(store) for folder in _hidden_folders(copy)]
    for level in "", "*/":
        for folder in store.path.parent.glob(level + staging.HIDDEN.format("?*")):
            name = folder.stem[1:]
            if os.access(folder / name, os.F_OK) and not replacement.is_pending(folder.with_name(name)):
                folders.append(folder)
    for folder in folders:
        with suppress(OSError):
            staging.remove_if_abandoned(folder)


def _hidden_folders(copy: Copy) -> list[Path]:
    return [staging.folder_for(Path(copy.path)), staging.folder_for(Path(copy.path, "export"))]


def _notes(store: Store) -> Path:
    return store.inbox / "copies.jsonl"


def _noted(store: Store) -> list[Copy]:
    copies = []
    with suppress(FileNotFoundError):
        for line in _notes(store).read_bytes().splitlines():
            with suppress(DecodeError):  # cut short by a crash
                copies.append(json.decode(line, type=Copy))
    return copies
