"""Delimited text, read by Spark with every cell as a string."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from operator import and_

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from recsys_spark import limits
from recsys_spark.config.inputs import Source
from recsys_spark.errors import InputError
from recsys_spark.inputs.files import File, Files
from recsys_spark.inputs.head import BLANKS, Head, read_head
from recsys_spark.inputs.loading import load_files, origin_of
from recsys_spark.inputs.table import BROKEN, ORIGIN, Table, column

_HEADER_BYTES = 16_384
_JAVA_NAMES = {"utf-16-le": "utf-16le", "utf-16-be": "utf-16be", "mac-roman": "macroman", "cp932": "ms932"}


def open_text(spark: SparkSession, source: Source, files: Files) -> Table:
    # Spark applies a schema by position, so files that order their columns differently are read apart.
    layouts: dict[tuple, list[File]] = defaultdict(list)
    with ThreadPoolExecutor(16) as pool:
        for head in filter(None, pool.map(partial(read_head, source=source, size=_HEADER_BYTES), files.members)):
            layouts[head.separator, head.names, head.preamble].append(head.file)
    heads = list(filter(None, (read_head(max(members, key=_size), source) for members in layouts.values())))
    if not any(head.rows for head in heads):
        raise InputError(f"{source.path} has no rows")
    for head in heads:
        if odd := _named(head) ^ _named(heads[0]):
            pair = f"{heads[0].file.location.name} and {head.file.location.name}"
            raise InputError(f"{source.path}: only one of {pair} has the column '{min(odd)}'; choose files with a glob")

    frames = [_read(spark, source, files, *layout) for layout in zip(heads, layouts.values(), strict=True)]
    frame = reduce(partial(DataFrame.unionByName, allowMissingColumns=True), frames)
    return Table(frame, str(source.path), files.version, files.modified, heads)


def _size(file: File) -> int:
    return file.size


def _named(head: Head) -> set[str]:
    return {name.lower() for index, name in enumerate(head.names) if name != f"_c{index}"}


def _read(spark: SparkSession, source: Source, files: Files, head: Head, members: list[File]) -> DataFrame:
    places = [f"__cell{index}" for index in range(len(head.names))]
    schema = ", ".join(f"{name} string" for name in [*places, BROKEN])
    dialect = {
        "sep": " " if head.separator == "whitespace" else head.separator,
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
        "maxCharsPerColumn": str(limits.LINE_LENGTH),
        "columnNameOfCorruptRecord": BROKEN,
        # With pruning, Spark does not notice a row with too many cells.
        "columnPruning": "false",
    }
    framing = {
        "encoding": _JAVA_NAMES.get(source.encoding, source.encoding),
        # Spark finds line ends in the bytes, which is wrong for wide encodings, unless it reads the file whole.
        "multiLine": str(source.multiline or head.has_line_breaks or source.encoding.startswith(("utf-16", "utf-32"))),
        "header": str(bool(head.preamble)),
    }
    if source.encoding != "utf-8":
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")
    if head.separator == "whitespace":
        whole_lines = {"sep": "\x1f", "quote": "", **framing}
        lines = load_files(spark.read.format("csv").schema("__line string").options(**whole_lines), files, members)
        tidy = F.regexp_replace(F.btrim("__line", F.lit(BLANKS)), r"[ \t]+", " ")
        cells = F.from_csv(tidy, schema, dialect | {key: str(value) for key, value in source.options.items()})
        frame = lines.withColumns({"__cells": cells, ORIGIN: origin_of(members)})
        frame = frame.select("*", "__cells.*").drop("__cells", "__line")
    else:
        reader = spark.read.format("csv").schema(schema).options(**{**dialect, **framing, **source.options})
        frame = load_files(reader, files, members).withColumn(ORIGIN, origin_of(members))

    if framing["multiLine"] == "True" and not source.multiline and len(places) > 1:
        frame = frame.where(_closes_its_quotes(places, head.separator))

    # Spark cannot skip lines, so titles go by their content, as do headers repeated further down and empty rows.
    unwanted = [_equals(places, row) for row in {*head.preamble, ()}]
    taken = {name.lower() for name in (*head.names, *places)}
    return frame.where(reduce(and_, (~row for row in unwanted))).select(
        *(_cell(place).alias(name) for place, name in zip(places, head.names, strict=True)),
        *(column(name) for name in frame.columns if name.lower() not in taken),
    )


def _closes_its_quotes(places: list[str], separator: str) -> Column:
    """True, or a failure. A quote left open swallows the rows below it, which no count of rejects would show."""
    gap = re.escape(" " if separator == "whitespace" else separator)
    cell = rf"(?:(?!{gap})[^\r\n])*+"
    two_rows = rf"(?:\r?\n{cell}(?:{gap}{cell}){{{len(places) - 1}}}(?=[\r\n]|$)){{2}}"
    cause = "a quoted cell holds what look like whole rows; close the quote, or set multiline = true if it is meant"
    return F.when(F.concat_ws("\n\n", *places).rlike(two_rows), F.raise_error(cause)).otherwise(True)


def _cell(place: str) -> Column:
    return F.btrim(place, F.lit(BLANKS))


def _equals(places: list[str], row: tuple[str, ...]) -> Column:
    padded = [*row, *[""] * len(places)]
    return reduce(
        and_, (F.coalesce(_cell(place), F.lit("")) == text for place, text in zip(places, padded, strict=False))
    )
