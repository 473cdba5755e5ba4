"""The one way to read an input: lazily, in one pass, with each bad row marked rather than dropped."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from recsys_spark.config.inputs import NodesInput, PairsInput, RelationInput, Source, TextType, TrustInput
from recsys_spark.errors import InputError
from recsys_spark.inputs.cells import fault, parse_id, parse_number, parse_time
from recsys_spark.inputs.failures import reading_errors
from recsys_spark.inputs.head import BLANKS
from recsys_spark.inputs.rows import Rows
from recsys_spark.inputs.sources import open_source
from recsys_spark.inputs.table import Table, column

__all__ = ["Reading", "read_nodes", "read_pairs", "reading_errors"]


@dataclass(frozen=True)
class Reading:
    frame: DataFrame
    """Ends with `reject` (the file and the reason) and `row` (as read, in JSON), which are null in good rows."""
    id_types: tuple[str, str]
    """The Spark SQL types of the id columns in the source."""
    version: str | None
    modified: datetime | None
    reject_limit: float
    """The share of rows that may be bad."""
    unused: list[str]
    """The source's columns that nothing reads."""


def read_pairs(spark: SparkSession, name: str, source: Source, as_of: datetime) -> Reading:
    """`source` and `target`, and whichever of `rating`, `weight`, `time`, `liked` and `seen` the input has."""
    assert isinstance(source, PairsInput)
    with reading_errors(name):
        return pairs_from(open_source(spark, source, as_of), source, as_of)


def read_nodes(spark: SparkSession, node_type: str, source: Source, as_of: datetime) -> Reading:
    """`id`, `label`, and the struct `attributes`."""
    assert isinstance(source, NodesInput)
    with reading_errors(f"nodes.{node_type}"):
        return nodes_from(open_source(spark, source, as_of), node_type, source)


def pairs_from(table: Table, source: PairsInput, as_of: datetime) -> Reading:
    rows = Rows(table, source)
    ends = {role: rows.require(role) for role in source.ends}
    values = _value_roles(rows, source, list(ends.values()))
    conditions = source.model_dump(include={"liked", "seen"}, exclude_none=True)

    # Ids, times and plain columns come from the text as written. Arithmetic and conditions need types.
    computed = {role: text for role, text in values.items() if role != "time" and not table.find(text)}
    for role, text in (ends | values).items():
        if role not in computed:
            rows.add(f"__role_{role}", text, f"columns.{role}")
    known: dict[str, TextType] = {text: "double" for role, text in values.items() if role != "time"}
    known |= dict.fromkeys(ends.values(), "string")
    doubts = rows.give_types(rows.mentioned([source.filter, *computed.values(), *conditions.values()]), known)
    rows.apply_filter(doubts)
    for role, text in computed.items():
        rows.add(f"__role_{role}", text, f"columns.{role}")

    first, second = source.ends
    source_id, source_type = _id(rows, first, None)
    target_id, target_type = _id(rows, second, source.split)
    if isinstance(source, RelationInput) and table.heads and not source.split and not source.ids:
        cause = 'holds several values; set split = "|", or ids = "text" if it is one'
        rows.faults.append(fault(target_id.contains("|"), second, target_id, cause))
    parsed = {role: _value(rows, role) for role in values}
    rows.faults += doubts
    if "time" in parsed:
        rows.frame = rows.frame.where(parsed["time"].isNull() | (parsed["time"] <= as_of.timestamp()))
    if conditions:
        mapped = {first: source_id, second: target_id, **parsed}
        if "time" in mapped:
            mapped["time"] = parsed["time"].try_cast("timestamp")
        rows.frame = rows.frame.withColumns(mapped)
        parsed |= {key: rows.add_condition(f"__{key}", text, key) for key, text in conditions.items()}

    frame = rows.finish(source=source_id, target=target_id, **parsed)
    if isinstance(source, TrustInput) and source.symmetric:
        frame = _both_ways(frame)
    used = rows.mentioned([source.filter, *ends.values(), *values.values(), *conditions.values()])
    unused = [name for name in table.names if name not in used]
    return Reading(frame, (source_type, target_type), table.version, table.modified, source.max_rejects, unused)


def nodes_from(table: Table, node_type: str, source: NodesInput) -> Reading:
    rows = Rows(table, source)
    key = rows.require(node_type, "id")
    rows.add("__role_id", key, "columns.id")
    label = rows.add("__label", source.label, "label") if source.label else F.lit(None)
    doubts = rows.give_types(table.names, {key: "string"})
    rows.apply_filter(doubts)
    derived = {name: text for name, text in source.columns.items() if name not in (node_type, "id")}
    attributes = {name.lower(): column(name).alias(name) for name in table.names}
    for index, (name, text) in enumerate(derived.items()):
        attributes[name.lower()] = rows.add(f"__derived{index}", text, f"columns.{name}").alias(name)
    node_id, id_type = _id(rows, "id", None)
    rows.faults += doubts
    frame = rows.finish(
        id=node_id.cast("string"), label=label.cast("string"), attributes=F.struct(*attributes.values())
    )
    return Reading(frame, (id_type, id_type), table.version, table.modified, source.max_rejects, [])


def _value_roles(rows: Rows, source: PairsInput, taken: list[str]) -> dict[str, str]:
    roles = list(source.values)
    for chosen, other in (("rating", "weight"), ("weight", "rating")):
        if source.columns.get(chosen) and other in roles:
            roles.remove(other)
    taken = [*taken, *source.columns.values()]
    found = {role: text for role in roles if (text := rows.optional(role, taken))}
    if {"rating", "weight"} <= found.keys():
        cure = 'keep one, with columns = { weight = "" } or { rating = "" }'
        raise InputError(f"{rows.table.title} has both a rating and a weight; {cure}")
    if source.time_format and "time" not in found:
        raise InputError(f'time_format is set, but {rows.table.lacks("time")} (set columns = {{ time = "…" }})')
    return found


def _id(rows: Rows, role: str, split: str | None) -> tuple[Column, str]:
    """A role's ids and their type in the source, with a row for each value of an array or a delimited cell."""
    name = f"__role_{role}"
    cell = column(name)
    if split:
        if not isinstance(rows.kind(name), T.StringType):
            raise InputError(f"split applies to text, and {role} is {rows.kind(name).simpleString()}; remove it")
        pieces = F.transform(F.split(cell, re.escape(split)), lambda piece: F.btrim(piece, F.lit(BLANKS)))
        rows.frame = rows.frame.withColumn(name, F.array_remove(pieces, ""))
    if isinstance(rows.kind(name), T.ArrayType):
        # An empty cell has no values and is no fault, but a broken row must stay to be rejected.
        rows.frame = rows.frame.withColumn(
            name, F.explode(F.when(rows.is_broken, F.array(F.lit(None))).otherwise(cell))
        )
    kind = rows.kind(name)
    parsed = parse_id(role, cell, kind, rows.source, bool(rows.table.heads))
    rows.faults += parsed.faults
    return parsed.value, kind.simpleString() if isinstance(kind, T.NumericType | T.DateType) else "string"


def _value(rows: Rows, role: str) -> Column:
    cell, kind = column(f"__role_{role}"), rows.kind(f"__role_{role}")
    parse = parse_time if role == "time" else partial(parse_number, role)
    parsed = parse(cell, kind, rows.source, rows.keep)
    rows.faults += parsed.faults
    return parsed.value


def _both_ways(frame: DataFrame) -> DataFrame:
    ends = [F.col("source"), F.col("target")]
    if frame.schema["source"].dataType != frame.schema["target"].dataType:
        ends = [end.cast("string") for end in ends]
    forth, back = (F.struct(a.alias("source"), b.alias("target")) for a, b in (ends, ends[::-1]))
    edges = F.when(F.col("reject").isNull(), F.array(forth, back)).otherwise(F.array(forth))
    return frame.select(F.inline(edges), *frame.columns[2:])
