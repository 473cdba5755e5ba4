"""Numbers every id and sends every row to its block. No process holds a whole dictionary.

Ids are split into ranges of text. A task sorts each range, and an id's number is its place in the range plus the
sizes of the ranges before it.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.engine import Engine
from recsys_spark.blocks.fragments import ENDS, Fragment, IdColumn, sorted_distinct
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.parts import Part
from recsys_spark.blocks.rows import ROW_WORK, Blocks, block_count, exchange

Columns = dict[str, np.ndarray]
"""Rows sorted by `source` (counted from the block's first row), then by `target`."""


@dataclass(frozen=True)
class Pairs:
    types: tuple[str, str]
    fragments: Sequence[Fragment]


@dataclass(frozen=True)
class _Lookup:
    """The numbers of one fragment's ids."""

    places: Sequence[Part]
    starts: np.ndarray

    def numbers(self) -> np.ndarray:
        return np.concatenate([part.get() + np.int32(at) for part, at in zip(self.places, self.starts, strict=False)])


def number(engine: Engine, inputs: Mapping[str, Pairs]) -> tuple[dict[str, Nodes], dict[str, Blocks[Columns]]]:
    """The nodes of every type, and every input's rows in the blocks of their source."""
    by_type: dict[str, list[IdColumn]] = {}
    for pairs in inputs.values():
        for side, node_type in enumerate(pairs.types):
            by_type.setdefault(node_type, []).extend(fragment.ends[side] for fragment in pairs.fragments)
    nodes: dict[str, Nodes] = {}
    lookups: dict[int, _Lookup] = {}
    for node_type, columns in by_type.items():
        nodes[node_type], found = _dictionary(engine, columns)
        lookups |= {id(column): lookup for column, lookup in zip(columns, found, strict=True)}
    return nodes, {
        name: _route(
            engine,
            nodes[pairs.types[0]].cuts,
            [(fragment.columns, [lookups[id(end)] for end in fragment.ends]) for fragment in pairs.fragments],
        )
        for name, pairs in inputs.items()
    }


def _dictionary(engine: Engine, columns: Sequence[IdColumn]) -> tuple[Nodes, list[_Lookup]]:
    sample = sorted(text for column in columns for text in column.sample)
    wanted = block_count(sum(column.count for column in columns), engine)
    splits = sorted({sample[len(sample) * index // wanted] for index in range(1, wanted)})
    sources = [column.distinct for column in columns]

    def sort_range(index: int) -> tuple[Sequence[Part], int, int]:
        texts, counts = [pa.array([], pa.string())], [np.zeros(0, np.int32)]
        for source in sources:
            ids, occurrences = source.get()
            start = bisect_left(ids, splits[index - 1], key=str) if index else 0
            stop = bisect_left(ids, splits[index], key=str) if index < len(splits) else len(ids)
            texts.append(ids[start:stop])
            counts.append(occurrences[start:stop])
        ids, places = sorted_distinct(pa.concat_arrays(texts))
        work = np.bincount(places, np.concatenate(counts), len(ids)).astype(np.int64) + ROW_WORK
        each = np.split(places, np.cumsum([len(text) for text in texts])[:-1])[1:]
        return engine.keep([ids, np.cumsum(work), *each]), len(ids), int(work.sum())

    parts, sizes, works = zip(*engine.run(sort_range, len(splits) + 1), strict=True)
    starts, work_before = np.cumsum([0, *sizes]), np.cumsum([0, *works])
    shares = np.linspace(0, work_before[-1], block_count(int(work_before[-1]), engine) + 1)[1:-1]
    done = [kept[1] for kept in parts]

    def cuts_in(index: int) -> np.ndarray:
        inside = shares[(shares > work_before[index]) & (shares <= work_before[index + 1])]
        return starts[index] + 1 + np.searchsorted(done[index].get(), inside - work_before[index])

    inner = engine.run(cuts_in, len(parts)) if len(shares) else []
    cuts = np.concatenate([[0], np.unique(np.concatenate([*inner, starts[-1:]]))])
    ranges: Blocks[pa.Array] = Blocks(engine, starts, [kept[0] for kept in parts])
    ids = Blocks.build(engine, cuts, lambda index: ranges.take(np.arange(cuts[index], cuts[index + 1])))
    return Nodes(ids), [_Lookup([kept[2 + place] for kept in parts], starts) for place in range(len(columns))]


def _route(engine: Engine, cuts: np.ndarray, fragments: Sequence[tuple[Part, Sequence[_Lookup]]]) -> Blocks[Columns]:
    def send(index: int) -> list[Columns]:
        stored, lookups = fragments[index]
        columns = stored.get()
        source, target = (lookup.numbers() for lookup in lookups)
        home = (np.searchsorted(cuts, source, side="right") - 1).astype(np.min_scalar_type(len(cuts)))
        homes = home.take(columns["source"])
        # One integer for both ends, which the receiver can sort directly.
        pair = ((source - cuts[home]) << 32).take(columns["source"]) | target.take(columns["target"])
        order = np.argsort(homes, kind="stable")
        moved = {name: values.take(order) for name, values in (columns | {"pair": pair}).items() if name not in ENDS}
        bounds = np.cumsum([0, *np.bincount(homes, minlength=len(cuts) - 1)])
        return [{name: values[start:stop] for name, values in moved.items()} for start, stop in pairwise(bounds)]

    received = exchange(engine, len(fragments), send)

    def gather(index: int) -> Columns:
        pieces = received(index) or [{"pair": np.zeros(0, np.int64)}]
        columns = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        pair = columns.pop("pair")
        if columns:
            order = np.argsort(pair)
            pair, columns = pair.take(order), {name: values.take(order) for name, values in columns.items()}
        else:
            pair.sort()
        return columns | {"source": (pair >> 32).astype(np.int32), "target": pair.astype(np.int32)}

    return Blocks.build(engine, cuts, gather)
