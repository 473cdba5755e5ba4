"""Saves dataclasses, dicts and lists that hold blocks, so that a later stage or night can load them."""

import dataclasses
from importlib import import_module
from typing import Any

import numpy as np

from recsys_spark.blocks.engine import Engine
from recsys_spark.blocks.parts import Stored, store
from recsys_spark.blocks.rows import Blocks
from recsys_spark.blocks.sparse import Sparse
from recsys_spark.location import Location

_INDEX = "index.json"
_PACKAGE = "recsys_spark."


def save(value: Any, folder: Location) -> None:
    """Replace `folder` with `value`. The index goes last, so half a save is no save."""
    folder.delete()
    found: dict[int, Blocks[Any]] = {}
    outline = _outline(value, found, folder)
    parts = [part for blocks in found.values() for part in blocks.parts]
    # One job writes all blocks, on the workers that can reach them.
    engine = next((blocks.engine for blocks in found.values()), None)
    written = iter(engine.run(lambda index: store([parts[index].get()], folder)[0], len(parts)) if engine else [])
    matrices = [
        {
            "cuts": blocks.cuts.tolist(),
            "column_cuts": blocks.column_cuts.tolist() if isinstance(blocks, Sparse) else None,
            "files": [_address(next(written)) for _ in blocks.parts],
        }
        for blocks in found.values()
    ]
    (folder / _INDEX).write_json({"value": outline, "matrices": matrices})


def is_saved(folder: Location) -> bool:
    return (folder / _INDEX).exists()


def load(folder: Location, engine: Engine) -> Any:
    """Blocks stay in their files until a task reads them."""
    index = (folder / _INDEX).read_json()
    matrices: list[Blocks[Any]] = []
    for matrix in index["matrices"]:
        parts = [Stored(folder / name, 0, size) for name, size in matrix["files"]]
        blocks: Blocks[Any] = Blocks(engine, np.array(matrix["cuts"]), parts)
        columns = matrix["column_cuts"]
        matrices.append(blocks if columns is None else Sparse.from_blocks(blocks, np.array(columns)))
    return _rebuild(index["value"], matrices, folder)


def _address(part: Stored) -> tuple[str, int]:
    return part.file.name, part.size


def _outline(value: Any, found: dict[int, Blocks[Any]], folder: Location) -> list[Any]:
    match value:
        case Blocks():
            found.setdefault(id(value), value)
            return ["blocks", list(found).index(id(value))]
        case np.ndarray():
            return ["array", *_address(store([value], folder)[0])]
        case dict():
            return ["dict", {key: _outline(entry, found, folder) for key, entry in value.items()}]
        case list() | tuple():
            return [type(value).__name__, [_outline(entry, found, folder) for entry in value]]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        module = type(value).__module__.removeprefix(_PACKAGE)
        return ["object", module, type(value).__name__, _outline(fields, found, folder)]
    return ["plain", value.item() if isinstance(value, np.generic) else value]


def _rebuild(outline: list[Any], matrices: list[Blocks[Any]], folder: Location) -> Any:
    match outline:
        case ["blocks", number]:
            return matrices[number]
        case ["array", name, size]:
            return Stored(folder / name, 0, size).get()
        case ["dict", entries]:
            return {key: _rebuild(entry, matrices, folder) for key, entry in entries.items()}
        case ["list" | "tuple" as container, entries]:
            return (list if container == "list" else tuple)(_rebuild(entry, matrices, folder) for entry in entries)
        case ["object", module, name, fields]:
            kind: Any = getattr(import_module(_PACKAGE + module), name)
            if not dataclasses.is_dataclass(kind):
                raise ValueError(f"{folder} names {name}, which is not something that can be saved")
            return kind(**_rebuild(fields, matrices, folder))  # type: ignore[operator]
    return outline[1]
