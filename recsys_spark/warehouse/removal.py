"""Takes rows out of staged tables: those of erased ids, of ids that do not fit their column, and of withdrawn items."""

import json
from collections.abc import Collection, Mapping
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_spark.location import Location
from recsys_spark.warehouse.ids import id_types, misfits
from recsys_spark.warehouse.layout import LIVE_TABLES, staged_files
from recsys_spark.warehouse.schemas import SCHEMAS

Ids = Mapping[str, Collection[str]]
"""By node type."""

_TYPE_OF = {"user": "user", "item": "item", "category": "category", "truster": "user", "trustee": "user"}
_TYPE_IN = {"similar": {"source": "source_type", "target": "target_type"}, "labels": {"id": "node_type"}}
"""Id columns whose node type is in another column."""
_RANKED_WITHIN = {
    "recommendations": ["list", "user"],
    "category_recommendations": ["list", "user", "category"],
    "popular": ["list", "category"],
    "similar": ["name", "source"],
}
"""No staged file splits one of these groups."""


def remove_erased(folder: Location, erased: Ids, tables: Collection[str]) -> None:
    """Rewrite those of a run's staged files that mention an erased id."""
    for table in tables if erased else ():
        for file in staged_files(folder, table):
            rows = file.read_parquet()
            kept = _without_quotes(rows, erased) if table == "rejects" else _without_ids(table, rows, erased)
            if kept is not rows:
                file.write_parquet(kept)


def remove_misfits(folder: Location) -> None:
    """Move ids that their published column cannot hold, such as a trust file's `guest` among integers, to rejects."""
    types = id_types(folder)
    for table in LIVE_TABLES:
        for column in types.keys() & set(SCHEMAS[table].names):
            for file in staged_files(folder, table):
                ids = file.read_parquet(columns=[column], read_dictionary=[column])[column]
                distinct = pc.unique(pa.chunked_array([chunk.dictionary for chunk in ids.chunks], pa.string()))
                if found := misfits(distinct, types[column]):
                    reason = f"left out: the {column} column of the ratings is {types[column]}, and this id is not"
                    rejects = [{"input": table, "reason": reason, "row": json.dumps({column: id_})} for id_ in found]
                    (folder / "tables" / "rejects" / f"{table}-{column}-{file.name}").write_parquet(
                        pa.Table.from_pylist(rejects, SCHEMAS["rejects"])
                    )
                    file.write_parquet(_without_ids(table, file.read_parquet(), {column: found}))


def without_withdrawn(table: str, rows: pa.Table, withdrawn: pa.Table) -> pa.Table:
    """`withdrawn` has the columns list and item, with a null list for items that no list may hold."""
    if table not in _RANKED_WITHIN:
        return rows
    hits = []
    for name in pc.unique(withdrawn["list"]).to_pylist():
        items = withdrawn.filter(_among(withdrawn["list"], [name]))["item"].combine_chunks()
        if table == "similar":
            if name is None:
                hits.append(pc.and_(pc.equal(rows["target_type"], "item"), pc.is_in(rows["target"], items)))
        else:
            hit = pc.is_in(rows["item"], items)
            hits.append(hit if name is None else pc.and_(pc.equal(rows["list"], name), hit))
    return _drop(table, rows, hits)


def _quotes(row: str, ids: Collection[str]) -> bool:
    """Whether any cell of a rejected row is one of `ids`. Which cell held which id is not known by now."""
    try:
        cells = json.loads(row, parse_int=str, parse_float=str)
    except ValueError:  # cut short, or hiding a secret
        cells = {"line": row}
    # A line that could not be split into cells is kept whole.
    return any(cell in ids for cell in cells.values() if isinstance(cell, str)) or any(
        id_ in str(cells["line"]) for id_ in (ids if "line" in cells else ())
    )


def _without_quotes(rejects: pa.Table, erased: Ids) -> pa.Table:
    ids = set[str]().union(*erased.values())
    return _drop(
        "rejects", rejects, [pa.array([_quotes(row or "", ids) for row in rejects["row"].to_pylist()], pa.bool_())]
    )


def _without_ids(table: str, rows: pa.Table, ids: Ids) -> pa.Table:
    hits = [
        _among(rows[name], ids[kind]) for name, kind in _TYPE_OF.items() if name in rows.schema.names and kind in ids
    ]
    for name, type_column in _TYPE_IN.get(table, {}).items():
        hits += [pc.and_(pc.equal(rows[type_column], kind), _among(rows[name], ids[kind])) for kind in ids]
    rows = _drop(table, rows, hits)
    if "reason_item" in rows.schema.names and pc.any(cited := _among(rows["reason_item"], ids.get("item", ()))).as_py():
        for name, blank in (("reason", "Recommended for you"), ("reason_kind", None), ("reason_item", None)):
            column = pc.if_else(cited, pa.scalar(blank, pa.string()), rows[name])
            rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    return rows


def _among(column: pa.ChunkedArray, values: Collection[str | None]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(list(values), pa.string()))


def _drop(table: str, rows: pa.Table, hits: list[pa.ChunkedArray]) -> pa.Table:
    """`rows` itself if nothing is hit. Otherwise the others, ranked from 1 again."""
    if not hits or not pc.any(hit := reduce(pc.or_, hits)).as_py():
        return rows
    rows = rows.filter(pc.invert(hit))
    if table not in _RANKED_WITHIN or not len(rows):
        return rows
    keys = _RANKED_WITHIN[table]
    rows = rows.sort_by([(name, "ascending") for name in (*keys, "rank")])
    starts = np.zeros(len(rows), bool)
    for name in keys:
        codes = rows[name].combine_chunks().dictionary_encode("encode").indices.to_numpy()
        starts[1:] |= codes[1:] != codes[:-1]
    place = np.arange(len(rows), dtype=np.int32)
    rank = place - np.maximum.accumulate(place * starts) + 1
    return rows.set_column(rows.schema.get_field_index("rank"), "rank", pa.array(rank))
