"""The checkpoint of several workers: a folder with a file from each, and an index that names them.

The index is replaced last, so the folder holds the old checkpoint or the new one, whole.
"""

import json
import os
import re
from pathlib import Path

from . import _native, _storage
from ._native import Error

_INDEX, _VERSION = "index.json", 1
_SHARD_FILE = re.compile(r"[0-9a-f]{16}-\d+-of-\d+\.safetensors((\.\d+)?\.partial)?")


def file_names(save: int, workers: int) -> list[str]:
    """`save` is a number that no earlier save had."""
    return [f"{save:016x}-{worker}-of-{workers}.safetensors" for worker in range(workers)]


def commit(folder: Path, names: list[str]) -> None:
    """Makes these files the checkpoint, and removes those of earlier ones."""
    _native.replace_file(
        os.fsencode(folder / _INDEX), json.dumps({"version": _VERSION, "files": names}, indent=1)
    )
    for path in folder.iterdir():
        if _SHARD_FILE.fullmatch(path.name) and path.name not in names:
            path.unlink()


def files_of(checkpoint: _storage.Path) -> list[Path]:
    """The files of a folder, or else the one file."""
    path = Path(checkpoint)
    if not path.is_dir():
        return [path]
    try:
        index = json.loads((path / _INDEX).read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{path}: it is not a whole checkpoint: {_INDEX}: {error}") from error
    match index:
        case {"version": int(version)} if version > _VERSION:
            raise Error(f"{path}: its format version {version} is newer than this package's")
        case {"files": [_, *_] as names} if all(_SHARD_FILE.fullmatch(str(n)) for n in names):
            return [path / name for name in names]
    raise Error(f"{path}: it is damaged: {_INDEX} does not list its files")
