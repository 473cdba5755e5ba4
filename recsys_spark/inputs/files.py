"""Finds the files behind a `path`, with no JVM."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from pyarrow import fs

from recsys_spark.config.inputs import Format
from recsys_spark.errors import InputError, suggest
from recsys_spark.location import Location

_FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_UNREADABLE = {".xls", ".xlsx", ".ods", ".zip", ".tar", ".tgz", ".xz", ".7z", ".zst", ".orc", ".avro"}


@dataclass(frozen=True)
class File:
    location: Location
    size: int
    modified: datetime

    @property
    def suffix(self) -> str:
        """The ending that shows the format, whatever the compression."""
        return PurePosixPath(re.sub(r"\.(gz|bz2)$", "", self.location.name.lower())).suffix

    @property
    def format(self) -> Format:
        if self.suffix in _UNREADABLE:
            raise InputError(f"{self.location} cannot be read; unpack it, or save it as CSV or Parquet")
        return _FORMATS.get(self.suffix, "csv")


@dataclass(frozen=True)
class Files:
    format: Format
    members: list[File]
    """Those that are not empty. For Delta, the latest commit."""
    folder: Location | None
    """Where folders named `key=value` start to count as columns."""

    @property
    def modified(self) -> datetime:
        return max(file.modified for file in self.members)

    @property
    def version(self) -> str:
        if self.format == "delta":
            return str(int(self.members[0].location.name.partition(".")[0]))
        listing = [(file.location.name, file.size, file.modified.timestamp()) for file in self.members]
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def find_files(path: str, declared: Format | None = None) -> Files:
    place = Location.of(path)
    commits = [file for file in _files_at(place / "_delta_log") if re.fullmatch(r"\d+\.json", file.location.name)]
    if commits:
        if declared not in (None, "delta"):
            raise InputError(f"{path} is a Delta table, which would be misread as {declared}; remove `format`")
        return Files("delta", commits[-1:], place)
    if declared == "delta":
        raise InputError(f"{path} is not a Delta table: it has no _delta_log")

    matches = list(_matching(place))
    found = [file for match in matches for file in _files_at(match)]
    if not found:
        raise InputError(f"{path} holds no files" if matches else _missing(path, place))
    members = [file for file in found if file.size]
    if not members:
        raise InputError(f"{path} is empty")
    examples = {declared or file.format: file.location.name for file in members}
    if len(examples) > 1:
        raise InputError(f"{path} mixes formats ({', '.join(examples.values())}); choose some with a glob like *.csv")
    is_folder = matches == [place] and found[0].location != place
    return Files(next(iter(examples)), members, place if is_folder else None)


def _parent(place: Location) -> Location:
    return Location(place.uri.rpartition("/")[0])


def _is_glob(place: Location) -> bool:
    return any(mark in place.uri for mark in "*?[")


def _matching(pattern: Location) -> Iterator[Location]:
    if pattern.exists():
        yield pattern
    elif _is_glob(pattern):
        for folder in filter(_is_folder, _matching(_parent(pattern))):
            named = (child for child in folder.children() if fnmatchcase(child.name, pattern.name))
            yield from (child for child in named if not _is_hidden(child.name))


def _is_folder(place: Location) -> bool:
    system, path = place.resolve()
    return bool(system.get_file_info(path).type == fs.FileType.Directory)


def _is_hidden(name: str) -> bool:
    """As in Spark, which never reads such files."""
    return name.startswith((".", "_")) and "=" not in name


def _files_at(place: Location) -> list[File]:
    system, path = place.resolve()
    entry = system.get_file_info(path)
    if entry.type == fs.FileType.File:
        return [File(place, entry.size, entry.mtime.astimezone(UTC))]
    if entry.type != fs.FileType.Directory:
        return []
    entries = system.get_file_info(fs.FileSelector(path, recursive=True))
    inside = {entry.path.removeprefix(path).lstrip("/"): entry for entry in entries if entry.is_file}
    return [
        File(place / name, entry.size, entry.mtime.astimezone(UTC))
        for name, entry in sorted(inside.items())
        if not any(map(_is_hidden, name.split("/")))
    ]


def _missing(path: str, place: Location) -> str:
    if _is_glob(place):
        return f"no file matches {path}"
    neighbours = [child.name for child in _parent(place).children()] if _is_folder(_parent(place)) else []
    advice = suggest(place.name, neighbours)
    return f"{path} does not exist" + (f"; {advice}" if advice.endswith("?") or 0 < len(neighbours) < 10 else "")
