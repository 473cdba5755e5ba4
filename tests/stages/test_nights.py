"""What carries over from one night to the next, and what must not."""

from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pytest

from recsys_spark.config.load import load_pipeline
from recsys_spark.stages.comparing import compare
from recsys_spark.stages.graph import STAGES
from recsys_spark.stages.run import Run
from recsys_spark.synthetic import write_dataset
from recsys_spark.warehouse.tables import read_live
from tests.pipelines import ALS, run_pipeline, staged, taste_groups, write_pipeline

EVERY_STAGE = [stage.name for stage in STAGES]


def test_the_second_night_starts_warm_and_leaks_nothing(spark, tmp_path):
    ratings = taste_groups(users=200)
    trust = pd.DataFrame({"truster": ["u1", "u2", "gone"], "trustee": ["u5", "u6", "u1"]})
    categories = pd.DataFrame({"item": ["i0", "i1"], "category": ["old", "other"]})
    common = {"models": {"als": ALS["als"] | {"iterations": 2}}, "tuning": {"trials": 3}}

    def night(folder, day, stages, rows, edges, categories):
        relations = {"category": {"path": categories, "source": "item", "target": "category"}}
        as_of = datetime(2026, 1, day, tzinfo=UTC)
        return run_pipeline(spark, folder, stages, as_of, ratings=rows, trust=edges, relations=relations, **common)

    first = night(tmp_path, 1, EVERY_STAGE, ratings, trust, categories)
    tomorrow = ratings, pd.concat([trust[:2], trust[:1].assign(truster="a")]), categories.replace("old", "new")
    warm = night(tmp_path, 2, EVERY_STAGE, *tomorrow)
    cold = night(tmp_path / "elsewhere", 2, ["ingest", "train", "evaluate"], *tomorrow)

    assert warm.summary("als").tuned_at == first.as_of
    assert warm.summary("als").losses[0] < cold.summary("als").losses[0]
    assert warm.evaluation().metrics == cold.evaluation().metrics
    live = {name: read_live(warm.warehouse, name) for name in ("recommendations", "popular")}
    assert {"a", "gone"} & set(live["recommendations"]["user"].to_pylist()) == {"a"}
    assert set(live["popular"]["category"].to_pylist()) == {None, "new", "other"}


def test_a_pinned_file_gives_the_same_metrics_and_a_test_file_replaces_the_holdout(spark, tmp_path):
    ratings = taste_groups(users=200)
    file = write_pipeline(tmp_path, ratings=ratings[ratings.index % 8 > 0], models=ALS, tuning={"trials": 3})
    tuned, pinned = compare(Run.open(load_pipeline(file)))
    (tmp_path / "pinned.toml").write_bytes(pinned)
    assert compare(Run.open(load_pipeline(tmp_path / "pinned.toml")))[0].metrics == tuned.metrics

    ratings[:80:8].to_parquet(tmp_path / "test.parquet")
    tested, _ = compare(Run.open(load_pipeline(file)), str(tmp_path / "test.parquet"))
    assert {row.users for row in tested.metrics if row.segment == "all"} == {10}
    assert not list((tmp_path / "warehouse").glob("*/*.parquet"))


@pytest.mark.parametrize("placement", ["local", "cluster"])
def test_a_blend_that_wins_is_published_with_reasons(spark, tmp_path, placement):
    write_dataset(tmp_path, users=600, items=300, ratings=6000)
    run = run_pipeline(
        spark,
        tmp_path,
        ratings={"path": "ratings.parquet", "columns": {"time": ""}},
        trust={"path": "trust.parquet"},
        relations={"category": {"path": "item-category.parquet", "source": "item", "target": "category"}},
        models={"knn": {"kind": "item_knn"}, "users": {"kind": "user_knn"}},
        engine={"placement": placement},
        lists={"home": {"categories": 0}},
    )
    evaluation, lists = run.evaluation(), staged(run)
    assert evaluation.best == "blend"
    assert evaluation.relation_gains.keys() == {"trust", "category"}
    assert evaluation.relation_gains["category"] > 0
    assert set(lists.groupby("user").size()) == {10}
    assert {"item", "category"} <= set(lists.reason_kind)


def test_decimal_ids_are_published_and_a_secret_is_not_pinned(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", 'quote"and\\slash')
    ratings = taste_groups().map(lambda name: Decimal(f"{name[1:]}.00"))
    source = {"path": ratings, "options": {"token": "${TOKEN}"}}
    run = run_pipeline(spark, tmp_path, EVERY_STAGE, ratings=source, models=ALS)
    assert len(read_live(run.warehouse, "recommendations", [("user", "=", "7")])) == 10
    assert b"slash" not in (run.folder / "pinned.toml").read().to_pybytes()
