"""The top of a delimited text file: its column names, some rows, and what is wrong with the settings, if anything."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from recsys_spark import limits
from recsys_spark.config.inputs import Source, TextType
from recsys_spark.errors import InputError
from recsys_spark.inputs.files import File

BLANKS = " \t\r\n\u00a0\u200b\ufeff"
"""Never part of a cell at its ends."""
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n")
"""In a column of numbers, booleans or times, these mean no value."""
SEPARATORS = (",", ";", "\t", "::", "|")
SAMPLE_BYTES = limits.LINE_LENGTH + 1

_PATTERNS: dict[TextType, str] = {
    "double": r"[+-]?(0|[1-9]\d{0,14}|(?=MARK\d))(MARK\d+)?(e[+-]?\d{1,2})?",
    "boolean": r"true|false|yes|no",
    "timestamp": r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d.*)?",
}


@dataclass(frozen=True)
class Head:
    file: File
    separator: str
    names: tuple[str, ...]
    preamble: tuple[tuple[str, ...], ...]
    """The rows above the data: titles and the header."""
    rows: list[list[str]]
    top: list[list[str]]
    """The first lines, whatever they are."""

    @property
    def has_line_breaks(self) -> bool:
        return any("\n" in cell or "\r" in cell for row in (*self.preamble, *self.rows) for cell in row)

    def column(self, name: str) -> list[str]:
        index = self.names.index(name)
        return [row[index] for row in self.rows if len(row) == len(self.names)]

    def advice(self, wanted: str) -> str | None:
        """The setting that would bring a missing column to light, if the file shows one."""
        for number, row in enumerate(self.top):
            for other in (*SEPARATORS, "whitespace"):
                cells = [cell.strip('"').lower() for cell in split_rows(self.separator.join(row), other)[0]]
                if wanted.lower() in cells and len(cells) > 1 and (other != "whitespace" or len(row) == 1):
                    settings = [f"separator = {_quoted(other)}"] if other != self.separator else []
                    settings += [f"skip_lines = {number}"] if tuple(row) not in self.preamble[-1:] and number else []
                    return f"add {' and '.join(settings)}" if settings else None
        if len(self.names) == 1 and self.rows:
            line = self.separator.join(self.rows[-1])
            found = next((other for other in (*SEPARATORS, " ") if other in line), None)
            if found == self.separator:
                return "its first line is no header; add skip_lines"
            return f"it reads as one column; add separator = {_quoted(found)}" if found else "it has only one column"
        if self.names[0] == "_c0" or any(natural_type([name], ".") == "double" for name in self.names):
            return f'name its {len(self.names)} columns in order, with names = ["…", "…"]'
        return None


def _quoted(separator: str) -> str:
    return '"\\t"' if separator == "\t" else f'"{separator}"'


def read_start(file: File, size: int) -> bytes:
    system, path = file.location.resolve()
    try:
        with system.open_input_stream(path) as stream:
            return bytes(stream.read(size))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file.location} cannot be read: {error}") from None


def read_text(file: File, encoding: str, size: int = SAMPLE_BYTES) -> str:
    """The whole lines among the first `size` bytes."""
    start = read_start(file, size)
    if start.startswith((b"PAR1", b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f'{file.location} is not text; set format = "parquet", or end a gzip file\'s name with .gz')
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(start, final=len(start) < size)
    except UnicodeError:
        text = None
    # UTF-16 with no byte-order mark is valid in other encodings, with a NUL beside each Latin letter.
    if text is None or text.count("\0") > len(text) / 4 or (start.startswith(codecs.BOM_UTF8) and encoding != "utf-8"):
        likely = "utf-8" if start.startswith(codecs.BOM_UTF8) else "utf-16" if b"\0" in start else "windows-1252"
        raise InputError(f'{file.location} is not {encoding} text; declare its own, such as encoding = "{likely}"')
    if len(start) < size:
        return text.removeprefix("\ufeff")
    if (end := max(text.rfind("\n"), text.rfind("\r"))) >= 0:
        return text[:end].removeprefix("\ufeff")
    if size < SAMPLE_BYTES:
        return read_text(file, encoding)
    raise InputError(f"{file.location} has a line past the limit of {limits.LINE_LENGTH:,} characters")


def split_rows(text: str, separator: str) -> list[list[str]]:
    if separator == "whitespace":
        text, separator = re.sub(r"(?m)^ | (?=\r?$)", "", re.sub(r"[ \t]+", " ", text)), " "
    # Python's reader takes one character as its delimiter.
    stand_in = "\x1f"
    csv.field_size_limit(SAMPLE_BYTES)
    lines = list(io.StringIO(text.replace(separator, stand_in), newline=""))
    parse = partial(csv.reader, delimiter=stand_in, skipinitialspace=True)
    rows, reader, done = [], parse(lines, strict=True), 0
    try:
        for row in reader:
            rows.append(row)
            done = reader.line_num
    except csv.Error:  # a stray quote, which must not swallow the lines after it
        rows += [row for line in lines[done:] for row in parse([line])]
    return [[cell.replace(stand_in, separator).strip(BLANKS) for cell in row] for row in rows] or [[]]


def read_head(file: File, source: Source, size: int = SAMPLE_BYTES) -> Head | None:
    """None where the file has no rows at all."""
    separator = source.separator or ("\t" if file.suffix == ".tsv" else ",")
    rows = split_rows(read_text(file, source.encoding, size), separator)
    top = rows[:50]
    preamble = [row for row in rows[: source.skip_lines] if any(row)]
    rows = [row for row in rows[source.skip_lines :] if any(row)]
    if not rows:
        return None
    names = [f"_c{index}" for index in range(Counter(map(len, rows)).most_common(1)[0][0])]
    if source.names is None if source.header is None else source.header:
        preamble.append(rows.pop(0))
        names = [" ".join(name.split()) or f"_c{index}" for index, name in enumerate(preamble[-1])]
    elif source.header is None and looks_like_header(rows, source.names or ()):
        raise InputError(f"{file.location} seems to start with a header; add header = true, or header = false")
    if source.names and len(source.names) != len(names):
        raise InputError(
            f"{file.location} has {len(names)} column(s) with separator = {_quoted(separator)}, "
            f"but `names` has {len(source.names)}; correct one of them"
        )
    names = source.names or names
    if repeated := [name for name, count in Counter(name.lower() for name in names).items() if count > 1]:
        cure = "if that row is data, or to rename them, set names = […]"
        raise InputError(f"{file.location} has two columns called '{repeated[0]}'; {cure}")
    return Head(file, separator, tuple(names), tuple(map(tuple, preamble)), rows, top)


def looks_like_header(rows: list[list[str]], known_names: Iterable[str]) -> bool:
    """Whether the first row holds names: known ones, or words where the next rows have numbers."""
    first, rest = rows[0], [row for row in rows[1:200] if len(row) == len(rows[0])]
    if any(natural_type([cell], ".") in ("double", "timestamp") for cell in first):
        return False
    if {cell.lower() for cell in first} & {name.lower() for name in known_names}:
        return True
    return any(natural_type(column, ".") in ("double", "timestamp") for column in zip(*rest, strict=True))


def natural_type(cells: Iterable[str], decimal: str) -> TextType:
    """The type that fits every cell. Codes such as 007, and numbers too long for a double, stay text."""
    present = {cell.lower() for cell in cells}.difference(MISSING)
    for name, pattern in _PATTERNS.items():
        if present and all(map(re.compile(pattern.replace("MARK", re.escape(decimal))).fullmatch, present)):
            return name
    return "string"
