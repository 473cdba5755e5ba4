"""Stages small runs by hand, so that publishing can be tested without training or a JVM."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from recsys_spark.cli.main import main
from recsys_spark.config.load import load_pipeline
from recsys_spark.location import Location
from recsys_spark.stages.manifest import Evaluation, InputSummary, ListHealth, Manifest, Metric
from recsys_spark.stages.publish import publish
from recsys_spark.stages.run import Run
from recsys_spark.warehouse.layout import open_warehouse
from recsys_spark.warehouse.releases import Releases
from recsys_spark.warehouse.schemas import SCHEMAS
from recsys_spark.warehouse.tables import read_live

FIRST_NIGHT = datetime(2026, 3, 1, tzinfo=UTC)


def no_spark():
    raise AssertionError("small tables need no JVM")


def put(run, table, rows):
    (run.staged(table) / "part.parquet").write_parquet(pa.Table.from_pylist(rows, SCHEMAS[table]))


class Nights:
    def __init__(self, folder: Path, settings: str = ""):
        self.file = folder / "shop.toml"
        self.warehouse = Location.of(folder / "warehouse")
        self.configure(settings)

    def configure(self, settings):
        self.file.write_text(f'warehouse = "warehouse"\n[ratings]\npath = "ratings.csv"\n{settings}')

    def open(self, night, **options):
        as_of = FIRST_NIGHT + timedelta(days=night)
        return Run(load_pipeline(self.file), f"night-{night}", as_of, options.pop("start_spark", no_spark), **options)

    def stage(
        self,
        night,
        users=("ann", "bob"),
        items=("a", "b", "c"),
        rows=1000,
        rejected=0,
        age_days=0,
        ndcg=0.1,
        gain=0.05,
        stderr=0.002,
        id_type="string",
        health=None,
        **options,
    ):
        run = self.open(night, **options)
        open_warehouse(run.warehouse)
        ranked = [
            {"list": "default", "rank": rank, "item": item, "score": 1 / rank} for rank, item in enumerate(items, 1)
        ]
        because = {"source": "als", "reason": f"Because you liked {items[0]}", "reason_item": items[0]}
        put(run, "recommendations", [{"user": user, **row, **because} for user in users for row in ranked])
        put(run, "popular", ranked)
        put(run, "circles", [{"model": "m", "category": "c", "truster": users[0], "trustee": users[1], "weight": 1.0}])
        pair = {"name": "alike", "source_type": "item", "target_type": "item", "source": "z", "score": 1.0}
        put(run, "similar", [{**pair, "rank": row["rank"], "target": row["item"]} for row in ranked])
        put(run, "samples", [{"user": users[0], "item": items[0], "rating": 5.0, "liked": True}])
        put(run, "rejects", [{"input": "ratings", "reason": "no item", "row": f'{{"user":"{users[0]}"}}'}])

        newest = run.as_of - timedelta(days=age_days)
        found = InputSummary(rows=rows, rejected=rejected, duplicates=0, newest=newest, version=None, dated=True)
        manifest = Manifest(
            run_id=run.run_id,
            as_of=run.as_of,
            parent=None,
            inputs={"ratings": found},
            node_counts={},
            id_types={"user": id_type, "item": "string"},
            cutoff=None,
            placement="local",
            models={},
            tunable={},
            trials=0,
        )
        metrics = [
            Metric(model="als", segment="all", metric=name, value=value, stderr=stderr, users=500)
            for name, value in (("ndcg", ndcg), ("ndcg_gain", gain))
        ]
        usual = {"users": 1000, "served": 1000, "rows": 10_000, "distinct_items": 500}
        (run.folder / "manifest.json").write_json(manifest.model_dump(mode="json"))
        evaluation = Evaluation(k=10, metrics=metrics, best="als", best_predictor=None)
        (run.folder / "evaluation.json").write_json(evaluation.model_dump())
        (run.folder / "lists.json").write_json(
            {"default": ListHealth(model="als", **usual | (health or {})).model_dump()}
        )
        return run

    def publish(self, night, **options):
        run = self.stage(night, **options)
        publish(run)
        return run

    def command(self, name, *options):
        return main([name, str(self.file), *options])

    def rows(self, table):
        return read_live(self.warehouse, table).to_pylist()

    def served_from(self):
        """The runs whose rows are in the live tables."""
        return {row["run_id"] for table in ("recommendations", "popular", "similar") for row in self.rows(table)}

    def statuses(self):
        return [release.status for release in Releases(self.warehouse)]
