"""Turns a DataFrame of pairs into files that tasks can read, in one pass and with no shuffle."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.blocks.parts import Stored, store
from recsys_spark.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ENDS = ("source", "target")
_SAMPLED_IDS = 64


@dataclass(frozen=True)
class IdColumn:
    distinct: Stored
    """(the sorted ids, how often each occurs)"""
    count: int
    sample: list[str]


@dataclass(frozen=True)
class Fragment:
    """Some rows of an input. Its id columns hold places in the fragment's own sorted ids."""

    columns: Stored
    ends: tuple[IdColumn, IdColumn]
    rows: int
    rejected: int
    newest: float | None


def fragments_of(frame: "DataFrame", folder: Location, most_rows: int) -> list[Fragment]:
    """`frame` has `source`, `target` and any numeric columns. A row whose `source` is null counts as rejected."""
    packed = frame.mapInArrow(partial(_pack_partition, folder, most_rows), "fragment binary")
    return [pickle.loads(row.fragment) for row in packed.collect()]


def sorted_distinct(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct values as sorted text, and each value's place among them."""
    encoded = values.dictionary_encode()
    text = encoded.dictionary.cast(pa.string())
    order = pc.sort_indices(text).to_numpy()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return text.take(order), places.take(encoded.indices.to_numpy())


def _pack_partition(folder: Location, most_rows: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= most_rows:
            yield _pack(waiting, folder)
            waiting = []
    if waiting:
        yield _pack(waiting, folder)


def _pack(batches: list[pa.RecordBatch], folder: Location) -> pa.RecordBatch:
    table = pa.Table.from_batches(batches)
    read = len(table)
    if table["source"].null_count:
        table = table.filter(table["source"].is_valid())
    columns = {name: table[name].to_numpy() for name in table.column_names if name not in ENDS}
    distinct = []
    for end in ENDS:
        ids, columns[end] = sorted_distinct(table[end].combine_chunks())
        distinct.append((ids, np.bincount(columns[end], minlength=len(ids)).astype(np.int32)))
    rows, *stored_ids = store([columns, *distinct], folder)
    source, target = (
        IdColumn(part, len(ids), ids[:: len(ids) // _SAMPLED_IDS + 1].to_pylist())
        for part, (ids, _) in zip(stored_ids, distinct, strict=True)
    )
    newest = float(columns["time"].max()) if "time" in columns and len(table) else None
    fragment = Fragment(rows, (source, target), len(table), read - len(table), newest)
    return pa.record_batch([pa.array([pickle.dumps(fragment)])], names=["fragment"])
