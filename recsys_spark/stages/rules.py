"""Node tables and the lists' SQL conditions, turned into pairs that are numbered like any other input."""

import re
from collections.abc import Mapping
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from recsys_spark import limits
from recsys_spark.blocks import Blocks, Dense, Sparse
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.numbering import Columns
from recsys_spark.config.pipeline import ListSettings
from recsys_spark.errors import InputError
from recsys_spark.inputs.failures import summary
from recsys_spark.inputs.sources import with_as_of
from recsys_spark.models.network import ITEM, USER
from recsys_spark.stages.merging import Merged
from recsys_spark.stages.snapshot import Rule

Frames = dict[str, tuple[DataFrame, tuple[str, str]]]
"""By name: a frame of pairs, and the node types at its ends."""
_NO_ATTRIBUTES = "{}"


def attributes_in(condition: str | None, node_type: str) -> list[str]:
    outside_strings = re.sub(r"'[^']*'|\"[^\"]*\"", "", condition or "")
    found = re.findall(rf"\b{node_type}\.(`[^`]+`|\w+)", outside_strings, re.IGNORECASE)
    return sorted({name.strip("`").lower() for name in found})


def label_frame(node_type: str, nodes: DataFrame) -> tuple[DataFrame, tuple[str, str]]:
    """A label is numbered like an id, so it reaches its node's block with no join."""
    pairs = nodes.select(F.col("id").alias("source"), F.coalesce("label", F.lit("")).alias("target"), "reject", "row")
    return pairs, (node_type, f"{node_type} label")


def labels_of(nodes: Nodes, texts: Nodes, rows: Blocks[Columns]) -> Blocks[pa.Array]:
    def label(ids: pa.Array, block: Columns) -> pa.Array:
        given = texts.ids.take(block["target"])
        places = np.full(len(ids), -1)
        places[block["source"]] = np.arange(len(given))
        found = given.take(pa.array(places, mask=places < 0)).fill_null("")
        return pc.if_else(pc.equal(found, ""), ids, found)

    return nodes.ids.map(label, rows)


def rule_frames(name: str, settings: ListSettings, tables: Mapping[str, DataFrame], as_of: datetime) -> Frames:
    """With an item table, only its items may be listed: the others have left the catalogue."""
    known = {
        node_type: table.where(F.col("reject").isNull()).select(
            F.col("id").alias(f"_{node_type}_id"), F.col("attributes").alias(node_type)
        )
        for node_type, table in tables.items()
    }
    group_type, frames = f"{name} group", {}

    def pairs(frame: DataFrame, source: str, target: str) -> DataFrame:
        return frame.select(F.col(source).alias("source"), F.col(target).alias("target"))

    def where(frame: DataFrame, key: str) -> DataFrame:
        try:
            return frame.where(with_as_of(getattr(settings, key) or "true", as_of))
        except AnalysisException as error:
            raise InputError(f"lists.{name}.{key}: {summary(error)}") from None

    if ITEM in known:
        candidates = known[ITEM].withColumn("_group", F.lit(_NO_ATTRIBUTES))
        if used := attributes_in(settings.where, USER):
            where(known[USER].crossJoin(known[ITEM]), "where")  # names a misspelt attribute
            profile = F.struct(*(F.col(USER).getField(attribute).alias(attribute) for attribute in used))
            users = known[USER].select("_user_id", profile.alias(USER)).withColumn("_group", F.to_json(USER))
            stranger = users.sparkSession.range(1).select(
                F.from_json(F.lit(_NO_ATTRIBUTES), users.schema[USER].dataType).alias(USER),  # type: ignore[arg-type]
                F.lit(_NO_ATTRIBUTES).alias("_group"),
            )
            groups = users.select(USER, "_group").union(stranger).dropDuplicates(["_group"])
            if groups.limit(limits.USER_GROUPS + 1).count() > limits.USER_GROUPS:
                raise InputError(
                    f"lists.{name}.where: users have over {limits.USER_GROUPS:,} combinations of {', '.join(used)}, "
                    "which is the limit; use coarser attributes"
                )
            candidates = known[ITEM].crossJoin(F.broadcast(groups))
            frames[f"{name} groups"] = pairs(users, "_user_id", "_group"), (USER, group_type)
        frames[f"{name} allowed"] = pairs(where(candidates, "where"), "_group", "_item_id"), (group_type, ITEM)
    if settings.users:
        served = where(known[USER], "users").withColumn("_served", F.lit(""))
        frames[f"{name} served"] = pairs(served, "_user_id", "_served"), (USER, "served")
    return frames


def rule_of(name: str, nodes: Mapping[str, Nodes], rows: Mapping[str, Blocks[Columns]]) -> Rule:
    rule = Rule()
    if (allowed := rows.get(f"{name} allowed")) is not None:
        items = len(nodes[ITEM])
        blocks = allowed.map(lambda block, groups: Merged(block, (len(groups), items)).matrix(), allowed.numbers())
        rule.allowed = Sparse.from_blocks(blocks, nodes[ITEM].cuts)
        rule.stranger_group = int(nodes[f"{name} group"].numbers_of(pa.array([_NO_ATTRIBUTES]))[0])
    if (groups := rows.get(f"{name} groups")) is not None:
        rule.groups = _targets(groups, rule.stranger_group)
    if (served := rows.get(f"{name} served")) is not None:
        rule.served = _targets(served, -1).map(lambda targets: targets >= 0)
    return rule


def _targets(rows: Blocks[Columns], otherwise: int) -> Dense:
    def spread(block: Columns, sources: range) -> np.ndarray:
        targets = np.full(len(sources), otherwise, np.int32)
        targets[block["source"]] = block["target"]
        return targets

    return rows.map(spread, rows.numbers())
