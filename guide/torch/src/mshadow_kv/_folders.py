"""The checkpoint of several workers or tables: a folder with a file for each table from each
worker, and an index that names them.

The index is replaced last, so the folder holds the old checkpoint or the new one, whole.
"""

import json
import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from . import _background, _native, _storage
from ._native import Error
from ._storage import Storage
from ._workers import Workers
from .table import HashTable

_INDEX, _OF_ONE_TABLE, _OF_A_COLLECTION = "index.json", 1, 2
_SHARD_FILE = re.compile(r"[0-9a-f]{16}-\d+-of-\d+(-table-\d+)?\.safetensors((\.\d+)?\.partial)?")


def save(
    path: _storage.Path,
    tables: HashTable | Mapping[str, HashTable],
    notes: Mapping[str, str] | None,
    workers: Workers,
    background: bool,
) -> Future[None] | None:
    """Every worker calls it."""
    folder, (rank, count) = Path(path), workers.shard

    def begin() -> str:
        folder.mkdir(parents=True, exist_ok=True)
        return secrets.token_hex(8)

    number = workers.together(begin)[0]

    def names(suffix: str) -> list[str]:
        return [f"{number}-{w}-of-{count}{suffix}.safetensors" for w in range(count)]

    # A table's name may be any text, so it stands in the index and never in a file's name.
    if isinstance(tables, HashTable):
        files = [(tables._storage, folder / names("")[rank])]
        index: dict[str, Any] = {"version": _OF_ONE_TABLE, "files": names("")}
    else:
        by_name = {name: names(f"-table-{t}") for t, name in enumerate(tables)}
        files = [(tables[name]._storage, folder / own[rank]) for name, own in by_name.items()]
        index = {"version": _OF_A_COLLECTION, "tables": by_name}

    def commit() -> None:
        _native.replace_file(os.fsencode(folder / _INDEX), json.dumps(index, indent=1))
        for file in folder.iterdir():
            if _SHARD_FILE.fullmatch(file.name) and not file.name.startswith(number):
                file.unlink()

    def finish(workers: Workers, written: Callable[[], None]) -> None:
        workers.together(written)
        workers.together(commit if rank == 0 else lambda: None)

    def write() -> None:
        for storage, file in files:
            storage.save(file, notes or {}, increment=False)

    if not background:
        finish(workers, write)
        return None
    saves: list[_background.Save] = []
    workers.together(lambda: saves.extend(s.prepare_save(file, notes or {}) for s, file in files))
    return _background.start(saves, partial(finish, workers.for_thread(number)))


def load(
    storages: Sequence[Storage],
    list_files: Callable[[], list[list[Path]]],
    workers: Workers,
    rows_only: bool,
) -> dict[str, str]:
    """Reads each table's files beside it, so that a failure on any worker changes nothing."""
    loaded = []

    def read() -> None:
        for storage, files in zip(storages, list_files(), strict=True):
            loaded.append(storage.loaded_copy(files, workers.shard, rows_only))
            loaded[-1][0].reserve_as(storage)

    workers.together(read)
    for storage, (copy, _) in zip(storages, loaded, strict=True):
        storage.adopt(copy)
    return loaded[0][1]


def files_of(checkpoint: _storage.Path) -> list[Path]:
    """The files of one table's folder, or else the one file."""
    path = Path(checkpoint)
    if not path.is_dir():
        return [path]
    index = _read_index(path)
    if "tables" in index:
        raise Error(f"{path}: it holds a collection, which only a collection can load")
    return _listed(path, index.get("files"))


def files_by_table(checkpoint: _storage.Path, names: Sequence[str]) -> list[list[Path]]:
    """The files of each table in a collection's folder, which must have just these."""
    path = Path(checkpoint)
    tables = _read_index(path).get("tables")
    if not isinstance(tables, dict):
        raise Error(f"{path}: it does not hold a collection")
    if missing := [name for name in names if name not in tables]:
        raise Error(f"{path}: it lacks the tables {missing}")
    if unknown := [name for name in tables if name not in names]:
        raise Error(f"{path}: it has the tables {unknown}, which this collection lacks")
    return [_listed(path, tables[name]) for name in names]


def _read_index(folder: Path) -> dict[str, Any]:
    try:
        index = json.loads((folder / _INDEX).read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{folder}: it is not a whole checkpoint: {_INDEX}: {error}") from error
    match index:
        case {"version": int(version)} if version > _OF_A_COLLECTION:
            raise Error(f"{folder}: its format version {version} is newer than this package's")
    return index if isinstance(index, dict) else {}


def _listed(folder: Path, names: object) -> list[Path]:
    if isinstance(names, list) and names and all(_SHARD_FILE.fullmatch(str(n)) for n in names):
        return [folder / name for name in names]
    raise Error(f"{folder}: it is damaged: {_INDEX} does not list its files")
