"""For `init` alone: guesses how a file is written."""

import codecs
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_spark.config.inputs import Source
from recsys_spark.errors import InputError
from recsys_spark.inputs.files import File, find_files
from recsys_spark.inputs.head import (
    SAMPLE_BYTES,
    looks_like_header,
    natural_type,
    read_head,
    read_start,
    read_text,
    split_rows,
)
from recsys_spark.location import Location

_ROWS = 20_000
_DAYS = {"%d/%m/%Y": "d/M/yyyy", "%m/%d/%Y": "M/d/yyyy", "%d.%m.%Y": "d.M.yyyy", "%d-%m-%Y": "d-M-yyyy"}
_DAYS |= {"%m-%d-%Y": "M-d-yyyy", "%d %b %Y": "d MMM yyyy", "%b %d, %Y": "MMM d, yyyy"}
_CLOCKS = {"": "", " %H:%M": " H:mm", " %H:%M:%S": " H:mm:ss", " %I:%M %p": " h:mm a", " %I:%M:%S %p": " h:mm:ss a"}


@dataclass
class Sample:
    path: str
    settings: dict[str, Any]
    """What it takes to read the file."""
    columns: dict[str, list[str]]
    """The first rows, as text. With no header, the names are _c0, _c1, …"""
    has_names: bool = True


def sample_of(path: str) -> Sample:
    files = find_files(path)
    if files.format == "csv":
        return _sample_text(path, files.members[0])
    if files.format == "json":
        rows = _json_rows(files.members[0])
    else:
        rows = _delta_rows(path) if files.format == "delta" else _parquet_rows(files.members[0])
    if not rows:
        raise InputError(f"{path} has no rows")
    names = dict.fromkeys(name for row in rows for name in row)
    return Sample(path, {}, {name: [str(row[name]) for row in rows if row.get(name) is not None] for name in names})


def _json_rows(file: File) -> list[dict[str, Any]]:
    text, position = read_text(file, "utf-8"), 0
    rows: list[dict[str, Any]] = []
    with suppress(json.JSONDecodeError):  # the sample may end inside an object
        while len(rows) < _ROWS and (position := text.find("{", position)) >= 0:
            row, position = json.JSONDecoder().raw_decode(text, position)
            rows.append(row)
    return rows


def _parquet_rows(file: File) -> list[dict[str, Any]]:
    system, path = file.location.resolve()
    try:
        batch = next(pq.ParquetFile(path, filesystem=system).iter_batches(_ROWS), None)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file.location} cannot be read as Parquet: {error}") from None
    return batch.to_pylist() if batch else []


def _delta_rows(path: str) -> list[dict[str, Any]]:
    from deltalake import DeltaTable

    return DeltaTable(str(Location.of(path))).to_pyarrow_dataset().head(_ROWS).to_pylist()


def _sample_text(path: str, file: File) -> Sample:
    encoding = _encoding_of(read_start(file, SAMPLE_BYTES))
    text = read_text(file, encoding)
    separator, rows, width = _separator_of(text)
    if width < 2:
        raise InputError(f"{path} seems to have one column; an input needs two")
    start = next(index for index, row in enumerate(rows) if len(row) == width and sum(map(bool, row)) > 1)
    has_names = looks_like_header([row for row in rows[start:] if any(row)], ()) or _all_words(rows[start])
    settings: dict[str, Any] = {} if encoding == "utf-8" else {"encoding": encoding}
    if separator != ("\t" if file.suffix == ".tsv" else ","):
        settings["separator"] = separator
    if any(map(any, rows[:start])):
        settings["skip_lines"] = start

    head = read_head(file, Source(path=path, header=has_names, **settings))
    if head is None or not head.rows:
        raise InputError(f"{path} has no rows")
    columns = {name: [cell for cell in head.column(name)[:_ROWS] if cell] for name in head.names}
    numbers = [cells for cells in columns.values() if all(re.fullmatch(r"-?[\d., ]+", cell) for cell in cells)]
    if any(re.search(r"^-?0,\d+$|^[^,]+,(\d\d?|\d{4,})$", cell) for cells in numbers for cell in cells):
        settings["decimal"] = ","
    return Sample(path, settings, columns, has_names)


def _encoding_of(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return "windows-1252"
    return "utf-8"


def _separator_of(text: str) -> tuple[str, list[list[str]], int]:
    """The separator that cuts the most lines alike, the lines so cut, and their width. Ties go to the rarer one."""
    text = "".join(text.splitlines(keepends=True)[:500])
    best: tuple[float, str, list[list[str]], int] = (0, ",", [], 1)
    for separator in ("::", "\t", ";", ",", "|", "whitespace"):
        rows = split_rows(text, separator)
        for width, count in Counter(len(row) for row in rows if any(row)).most_common(1):
            if width > 1 and count > 1.1 * best[0]:
                best = count, separator, rows, width
    return best[1:]


def _all_words(row: list[str]) -> bool:
    return all(re.fullmatch(r"[^\W\d][^\d]{0,40}", cell) for cell in row if cell)


def is_time(cells: list[str]) -> bool:
    unix = all(re.fullmatch(r"[1-9]\d{8}(\.\d+)?|1\d{9}(\d{3})?(\.\d+)?", cell) for cell in cells)
    return bool(cells) and (unix or natural_type(cells, ".") == "timestamp" or bool(time_formats(cells)))


def time_formats(cells: list[str]) -> list[str]:
    """The Spark patterns that fit every cell. With more than one, the file is ambiguous."""
    patterns = {day + clock: _DAYS[day] + _CLOCKS[clock] for day, clock in product(_DAYS, _CLOCKS)}
    if all(re.fullmatch(r"(19|20)\d\d(\d{4})?", cell) for cell in cells):
        patterns = {"%Y%m%d": "yyyyMMdd", "%Y": "yyyy"}
    return [pattern for strptime, pattern in patterns.items() if cells and _fits(set(cells), strptime)]


def _fits(cells: set[str], pattern: str) -> bool:
    try:
        return all(datetime.strptime(cell, pattern) for cell in cells)
    except ValueError:
        return False
