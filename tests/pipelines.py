"""Runs small pipelines on the shared Spark session, and reads what they leave."""

from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import pandas as pd
import tomli_w

from recsys_spark.config.load import load_pipeline
from recsys_spark.stages.graph import run_stage
from recsys_spark.stages.run import Run

ALS = {"als": {"kind": "als", "rank": 8, "iterations": 4}}
UP_TO_LISTS = ("ingest", "train", "evaluate", "recommend")


def write_pipeline(folder, **tables):
    """A DataFrame in place of a table, or of its `path`, is saved as Parquet."""
    folder.mkdir(parents=True, exist_ok=True)

    def saved(value, key=None):
        if isinstance(value, pd.DataFrame):
            file = f"{uuid4().hex}.parquet"
            value.to_parquet(folder / file, index=False)
            return file if key == "path" else {"path": file}
        return {name: saved(each, name) for name, each in value.items()} if isinstance(value, dict) else value

    file = folder / "pipeline.toml"
    file.write_text(tomli_w.dumps({"warehouse": "warehouse", **saved(tables)}))
    return file


def run_pipeline(spark, folder, stages=UP_TO_LISTS, as_of=datetime(2026, 1, 1, tzinfo=UTC), **tables):
    run = Run(load_pipeline(write_pipeline(folder, **tables)), uuid4().hex, as_of, lambda: spark)
    for stage in stages:
        run_stage(run, stage)
    return run


def staged(run, table="recommendations"):
    rows = run.staged(table).read_parquet().to_pandas()
    order = [column for column in ("list", "user", "category", "rank") if column in rows]
    return rows.sort_values(order).reset_index(drop=True)


def entries(run, matrix, source="user", target="item"):
    """{(source id, target id): value}"""
    rows, columns = (run.snapshot.full.nodes[name].ids.whole().to_pylist() for name in (source, target))
    cells = matrix.whole().tocoo()
    return {(rows[i], columns[j]): float(value) for i, j, value in zip(cells.row, cells.col, cells.data, strict=True)}


def taste_groups(users=120, items=60, each=8, groups=4, seed=0):
    """Each user picks from the items whose number matches theirs, modulo `groups`."""
    random = np.random.default_rng(seed)
    picks = [
        (f"u{user}", f"i{item}")
        for user in range(users)
        for item in random.choice(np.arange(user % groups, items, groups), each, replace=False)
    ]
    return pd.DataFrame(picks, columns=["user", "item"])
