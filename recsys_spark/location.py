"""A path on any file system that Arrow reaches, usable from the driver and from tasks without a JVM."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

_WORTH_MAPPING = 2**18
"""A map holds a file descriptor, and a task may read thousands of small pieces at once."""


@lru_cache
def _file_system(root: str) -> tuple[fs.FileSystem, str]:
    return fs.FileSystem.from_uri(root.replace("s3a://", "s3://", 1))


@dataclass(frozen=True)
class Location:
    uri: str
    """An absolute local path, or a URI as Spark spells it."""

    @classmethod
    def of(cls, place: str | Path) -> "Location":
        text = str(place).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    def resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return fs.LocalFileSystem(), self.uri
        scheme, _, rest = self.uri.partition("://")
        host, _, inside = rest.partition("/")
        system, root = _file_system(f"{scheme}://{host}/")
        return system, f"{root.rstrip('/')}/{inside}"

    def exists(self) -> bool:
        system, path = self.resolve()
        return bool(system.get_file_info(path).type != fs.FileType.NotFound)

    def modified(self) -> datetime | None:
        system, path = self.resolve()
        return system.get_file_info(path).mtime

    def children(self) -> list["Location"]:
        system, path = self.resolve()
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found) if not name.startswith(".")]

    def delete(self) -> None:
        """Remove this file or folder, if it is there."""
        system, path = self.resolve()
        with suppress(FileNotFoundError):
            (system.delete_dir if system.get_file_info(path).type == fs.FileType.Directory else system.delete_file)(
                path
            )

    def read(self, offset: int = 0, size: int | None = None) -> pa.Buffer:
        """Bytes that the caller may change. Large local ones are mapped, so only the pages in use get read."""
        system, path = self.resolve()
        if self.is_local and (size or 0) >= _WORTH_MAPPING:
            return pa.py_buffer(np.memmap(path, mode="c", offset=offset, shape=size))
        with system.open_input_file(path) as file:
            file.seek(offset)
            return pa.py_buffer(bytearray(file.read_buffer(size)))

    def write(self, chunks: Iterable[Any]) -> None:
        """Readers see all of the file or none of it: by a rename, or because object stores work that way."""
        system, path = self.resolve()
        draft = path
        if system.type_name in ("local", "hdfs"):
            folder = path.rpartition("/")[0]
            system.create_dir(folder)
            draft = f"{folder}/.{uuid4().hex}"
        with system.open_output_stream(draft, compression=None) as file:
            for chunk in chunks:
                file.write(chunk)
        if draft != path:
            system.move(draft, path)

    def read_json(self) -> Any:
        return json.loads(self.read().to_pybytes())

    def write_json(self, value: Any) -> None:
        self.write([json.dumps(value, indent=1).encode()])

    def read_parquet(self, **options: Any) -> pa.Table:
        system, path = self.resolve()
        return pq.read_table(path, filesystem=system, **options)

    def write_parquet(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        self.write([sink.getvalue()])
