"""One block's value, held in memory or in a file that any task can read.

A stored value is an 8-byte length, a JSON outline, then the raw buffers that the outline points to. Reading
copies nothing and runs no code, which a pickle cannot promise.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_spark.location import Location

_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Held:
    value: Any

    def get(self) -> Any:
        return self.value

    @property
    def size(self) -> int:
        value = self.value
        return int(value.data.nbytes + value.indices.nbytes if isinstance(value, csr_array) else value.nbytes)


@dataclass(frozen=True, eq=False)
class Stored:
    file: Location
    offset: int
    size: int

    def get(self) -> Any:
        raw = self.file.read(self.offset, self.size)
        end = 8 + int.from_bytes(raw[:8].to_pybytes(), "little")
        # Through NumPy, because slices of an Arrow buffer are read-only and numba would compile for them again.
        return _rebuild(json.loads(raw[8:end].to_pybytes()), np.frombuffer(raw, np.uint8)[end + _padding(end) :])


Part = Held | Stored


def store(values: Sequence[Any], folder: Location) -> list[Stored]:
    """Write `values` to one new file, from which each can be read alone."""
    file, parts, offset = folder / uuid4().hex, [], 0
    chunks: list[pa.Buffer] = []
    for value in values:
        body = _Body()
        outline = json.dumps(body.outline(value)).encode()
        head = len(outline).to_bytes(8, "little") + outline
        head += bytes(_padding(len(head)))
        chunks += [head, *body.chunks]
        parts.append(Stored(file, offset, len(head) + body.size))
        offset += parts[-1].size
    file.write(chunks)
    return parts


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


class _Body:
    def __init__(self) -> None:
        self.chunks: list[pa.Buffer] = []
        self.size = 0

    def add(self, buffer: pa.Buffer) -> list[int]:
        span = [self.size, self.size + buffer.size]
        self.chunks += [buffer, bytes(_padding(buffer.size))]
        self.size += buffer.size + _padding(buffer.size)
        return span

    def outline(self, value: Any) -> list[Any]:
        match value:
            case np.ndarray():
                return ["array", value.dtype.str, value.shape, self.add(pa.py_buffer(value.ravel().view(np.uint8)))]
            case csr_array():
                return ["csr", list(map(int, value.shape)), self.outline((value.data, value.indices, value.indptr))]
            case pa.Array():
                sink, batch = pa.BufferOutputStream(), pa.record_batch([value], names=["value"])
                with pa.ipc.new_stream(sink, batch.schema) as stream:
                    stream.write(batch)
                return ["arrow", self.add(sink.getvalue())]
            case dict():
                return ["dict", {key: self.outline(entry) for key, entry in value.items()}]
            case tuple() | list():
                return ["tuple", [self.outline(entry) for entry in value]]
        return ["plain", value.item() if isinstance(value, np.generic) else value]


def _rebuild(outline: list[Any], body: np.ndarray) -> Any:
    match outline:
        case ["array", dtype, shape, span]:
            # Not a view of `body`: SciPy copies any array that is a small part of another.
            return np.frombuffer(body[slice(*span)].data, dtype).reshape(shape)
        case ["csr", shape, arrays]:
            return csr_array(_rebuild(arrays, body), shape=tuple(shape))
        case ["arrow", span]:
            return pa.ipc.open_stream(pa.py_buffer(body[slice(*span)])).read_next_batch().column(0)
        case ["dict", entries]:
            return {key: _rebuild(entry, body) for key, entry in entries.items()}
        case ["tuple", entries]:
            return tuple(_rebuild(entry, body) for entry in entries)
    return outline[1]
