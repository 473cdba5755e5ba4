from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.errors import InputError
from recsys_spark.location import Location
from recsys_spark.stages.merging import Merged, Scale
from recsys_spark.warehouse.tables import read_live
from tests.pipelines import ALS, entries, run_pipeline, staged, taste_groups


def ingested(spark, folder, **tables):
    return run_pipeline(spark, folder, ["ingest"], models=ALS, **tables)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 2), st.integers(1, 5)), min_size=1))
def test_the_latest_rating_wins_and_then_the_highest(rows):
    rows = sorted(rows, key=lambda row: row[:2])
    columns = dict(zip(("source", "target", "time", "rating"), np.array(rows, np.int32).T, strict=True))
    expected = np.zeros((3, 3))
    for user, item, _, rating in sorted(rows):
        expected[user, item] = rating
    merged = Merged(columns, (3, 3)).feedback(Scale((1, 5)))
    np.testing.assert_array_equal(merged["ratings"].toarray(), expected)


def test_awkward_ids_stay_distinct_and_match_across_formats(spark, tmp_path):
    users = ["007", "7", "é", "NA", "4294967297", "Aa", "BB"]
    (tmp_path / "trust.csv").write_text("truster,trustee\n7,007\n7,7\n7,007\nnew,é\n")
    ratings = pd.DataFrame({"user": users, "item": [7] * 7})
    run = ingested(spark, tmp_path, ratings=ratings, trust={"path": "trust.csv"}, engine={"block_entries": 20})
    assert entries(run, run.snapshot.full.feedback) == {(user, "7"): 1 for user in users}
    assert entries(run, run.snapshot.full.trust, target="user") == {("7", "007"): 1, ("new", "é"): 1}
    assert run.manifest.inputs["trust"].duplicates == 1
    assert run.manifest.id_types == {"user": "string", "item": "bigint"}


def test_a_view_does_not_erase_a_purchase_and_a_cart_is_not_seen(spark, tmp_path):
    events = pd.DataFrame(
        [
            ("u", "bought", "purchase", "2025-01-01"),
            ("u", "bought", "view", "2025-01-02"),
            ("u", "left", "cart", "2025-01-03"),
        ],
        columns=["user", "item", "event", "time"],
    )
    rule = "event = 'purchase'"
    run = ingested(spark, tmp_path, ratings={"path": events, "liked": rule, "seen": rule})
    assert entries(run, run.snapshot.full.liked).keys() == {("u", "bought")}
    assert entries(run, run.snapshot.seen).keys() == {("u", "bought")}


def test_a_dislike_is_seen_and_is_not_positive(spark, tmp_path):
    ratings = pd.DataFrame({"user": ["a", "a", "b"], "item": ["x", "y", "z"], "rating": [-1, 0, 0.5]})
    run = ingested(spark, tmp_path, ratings=ratings)
    assert len(entries(run, run.snapshot.seen)) == 3
    assert entries(run, run.snapshot.full.positive).keys() == {("b", "z")}


def test_one_stray_rating_does_not_stretch_the_scale(spark, tmp_path):
    ratings = taste_groups(users=200).assign(rating=lambda rows: rows.index % 5 + 1.0)
    ratings.loc[0, "rating"] = 99
    assert ingested(spark, tmp_path, ratings=ratings).snapshot.full.scale == (1, 5)


def test_too_many_rejects_fail_the_run_and_stay_readable(spark, tmp_path):
    (tmp_path / "ratings.csv").write_text("user,item,rating\na,x,5\nb,x,five\nc,x,NaN\n")
    with pytest.raises(InputError, match="2 of 3 rows were rejected"):
        ingested(spark, tmp_path, ratings={"path": "ratings.csv"})
    assert len(read_live(Location.of(tmp_path / "warehouse"), "rejects")) == 2
    assert not (tmp_path / "warehouse" / "recommendations").exists()


def test_what_comes_after_the_cutoff_does_not_change_holdout_models(spark, tmp_path):
    early, late = pd.Timestamp("2025-01-01"), pd.Timestamp("2025-06-01")
    ratings = taste_groups().assign(time=early, rating=lambda rows: rows.index % 3 + 3.0)
    trust = pd.DataFrame({"truster": ["u1", "u2"], "trustee": ["u5", "u6"], "time": early})
    more_ratings = pd.DataFrame({"user": ["u1", "a", "u2"], "item": ["a", "i1", "i2"], "time": late, "rating": 1.0})
    more_trust = pd.DataFrame({"truster": ["u3"], "trustee": ["u7"], "time": late})
    models = {**ALS, "knn": {"kind": "item_knn"}, "social": {"kind": "socialmf", "feedback": "implicit"}}
    common = {"models": models, "evaluation": {"cutoff": datetime(2025, 3, 1, tzinfo=UTC)}}
    runs = [
        run_pipeline(spark, tmp_path / name, ["ingest", "train"], ratings=rows, trust=edges, **common)
        for name, rows, edges in [
            ("before", ratings, trust),
            ("after", pd.concat([ratings, more_ratings]), pd.concat([trust, more_trust])),
        ]
    ]

    def scores(run, model):
        pairs = run.snapshot.holdout.feedback.whole()
        return run.fitted(model, "holdout").ranker.score(np.arange(pairs.shape[0]), pairs)

    for model in [*models, "popular"]:
        np.testing.assert_allclose(scores(runs[0], model), scores(runs[1], model), atol=2e-3, err_msg=model)


def test_an_undated_input_under_a_time_cutoff_is_flagged(spark, tmp_path):
    ratings = taste_groups().assign(time=lambda rows: pd.Timestamp("2025-01-01") + pd.to_timedelta(rows.index, "h"))
    run = ingested(spark, tmp_path, ratings=ratings, trust=pd.DataFrame({"truster": ["u1"], "trustee": ["u2"]}))
    assert any("trust has no times" in note for note in run.notes)
    assert run.snapshot.held_out.feedback.entries == len(ratings) // 20


def test_a_job_that_cannot_fit_names_the_setting(spark, tmp_path):
    with pytest.raises(InputError, match=r"engine\.driver_mb"):
        ingested(spark, tmp_path, ratings=taste_groups(2000), engine={"placement": "local", "driver_mb": 1})


def test_order_partitions_and_placement_do_not_change_the_lists(spark, tmp_path):
    ratings = taste_groups()
    (tmp_path / "pieces").mkdir()
    shuffled = ratings.sample(frac=1, random_state=1)
    for piece in range(7):
        shuffled[piece::7].to_parquet(tmp_path / "pieces" / f"{piece}.parquet", index=False)
    models = {"als": ALS["als"] | {"iterations": 2}, "knn": {"kind": "item_knn"}}
    lists = {name: {"model": name, "k": 4} for name in models}

    def lists_with(source, **engine):
        engine["block_entries"] = 1000
        run = run_pipeline(spark, tmp_path, ratings=source, models=models, lists=lists, engine=engine)
        return staged(run)[["list", "user", "rank", "item", "score", "source"]]

    expected = lists_with(ratings, placement="local")
    assert len(expected) == 2 * 120 * 4
    pd.testing.assert_frame_equal(lists_with({"path": "pieces"}, placement="cluster"), expected, atol=1e-4)
    pd.testing.assert_frame_equal(lists_with(shuffled, placement="cluster", broadcast_mb=0), expected, atol=1e-4)


def test_empty_relations_and_a_rule_that_allows_nothing(spark, tmp_path):
    ratings = taste_groups().assign(time=lambda rows: pd.Timestamp("2025-01-01") + pd.to_timedelta(rows.index, "h"))
    nobody = {"path": ratings.set_axis(["truster", "trustee", "time"], axis=1), "filter": "false"}
    nothing = {
        "path": ratings[["item"]].assign(category="c"),
        "filter": "false",
        "source": "item",
        "target": "category",
    }
    run = run_pipeline(
        spark,
        tmp_path,
        ratings=ratings,
        trust=nobody,
        relations={"category": nothing},
        nodes={"item": ratings[["item"]].drop_duplicates()},
        lists={"all": {"k": 2}, "none": {"where": "false"}},
        tuning={"trials": 0},
    )
    assert staged(run).groupby("list").size().to_dict() == {"all": 240}


def test_a_few_days_of_dates_are_still_split_by_time(spark, tmp_path):
    ratings = taste_groups().assign(time=lambda rows: pd.Timestamp("2025-01-01") + pd.to_timedelta(rows.index % 3, "D"))
    assert ingested(spark, tmp_path, ratings=ratings).manifest.cutoff == datetime(2025, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize("rating", [1, 0])
def test_default_models_on_one_rating(spark, tmp_path, rating):
    ratings = pd.DataFrame({"user": ["a"], "item": ["x"], "rating": [rating]})
    trust = pd.DataFrame({"truster": [f"u{user}" for user in range(40)], "trustee": "a"})
    assert set(staged(run_pipeline(spark, tmp_path, ratings=ratings, trust=trust))["item"]) == {"x"}
