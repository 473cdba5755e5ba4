"""Stages the `circles` table: whom each user trusts in each category, and how much, as each circles model sees it."""

import numpy as np
import pyarrow as pa

from recsys_spark.blocks.sparse import row_of_entries
from recsys_spark.models.factoring.trust_circles import TrustCircles
from recsys_spark.models.network import CATEGORY, USER
from recsys_spark.stages.run import Run
from recsys_spark.warehouse.schemas import SCHEMAS


def circles(run: Run) -> None:
    folder = run.staged("circles")
    folder.delete()
    weightings = {name: table["trust"] for name, table in run.manifest.models.items() if table["kind"] == "circles"}
    if not weightings:
        return
    network = run.network("full")
    found, users, categories = TrustCircles.of(network), network.nodes[USER].ids, network.nodes[CATEGORY].ids
    groups = found.groups(found.sizes())

    def rows_of(model: str, category: int) -> pa.Table:
        members, trust = found.circle(category, weightings[model])
        ids, name = users.take(members), categories.take(np.array([category]))[0]
        labels = pa.repeat(model, trust.nnz), pa.repeat(name, trust.nnz)
        columns = *labels, ids.take(row_of_entries(trust)), ids.take(trust.indices), trust.data
        return pa.table(list(columns), names=SCHEMAS["circles"].names).cast(SCHEMAS["circles"])

    def write(group: int) -> None:
        for place, model in enumerate(weightings):
            tables = [rows_of(model, category) for category in range(groups[group], groups[group + 1])]
            table = pa.concat_tables([SCHEMAS["circles"].empty_table(), *tables])
            (folder / f"part-{place}-{group}.parquet").write_parquet(table)

    run.engine.run(write, len(groups) - 1)
