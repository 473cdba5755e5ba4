import pandas as pd
import pytest

from recsys_spark.api import Recommender
from recsys_spark.errors import InputError
from tests.pipelines import ALS, taste_groups


@pytest.fixture(scope="module")
def frame(spark):
    rows = taste_groups().map(lambda name: int(name[1:]))
    return spark.createDataFrame(rows.assign(rating=[2.0 if row % 9 == 0 else 5.0 for row in rows.index])).cache()


@pytest.fixture(scope="module")
def model(spark, frame):
    genres = spark.createDataFrame(pd.DataFrame({"item": range(60), "genre": [f"g{item % 4}" for item in range(60)]}))
    with Recommender.fit(frame, relations={"genre": genres}, models={**ALS, "mf": {"kind": "mf", "rank": 4}}) as fitted:
        yield fitted


def test_lists_follow_taste_and_keep_the_id_types(model):
    short, longer = model.recommend(k=2, model="als"), model.recommend(k=3, model="als")
    lists = short.toPandas()
    assert (len(lists), longer.count()) == (240, 360)
    assert (lists.user % 4 == lists["item"] % 4).mean() > 0.9


def test_the_users_frame_stays_cached(model, frame):
    assert frame.storageLevel.useMemory


def test_similar_and_factors(model):
    neighbours = model.similar("item-genre-item", k=2).toPandas()
    assert len(neighbours) == 120
    assert (neighbours.source.astype(int) % 4 == neighbours.target.astype(int) % 4).all()
    assert [len(row.factors) for row in model.factors("als", "item").collect()] == [8] * 60


def test_evaluate_shows_the_model_beside_popularity(model):
    ndcg = model.evaluate().where("segment = 'all' and metric = 'ndcg'").toPandas().set_index("model").value
    assert ndcg["als"] > 2 * ndcg["popular"]


def test_every_pair_gets_a_prediction_in_range(model, spark):
    pairs = spark.createDataFrame([(0, 1), (0, 1), (999, 1), (0, 999), (999, 999)], "user long, item long")
    predictions = model.predict(pairs, "mf").toPandas().prediction
    assert len(predictions) == 5
    assert predictions.between(2, 5).all()
    with pytest.raises(InputError, match="no model 'als' predicts"):
        model.predict(pairs, "als")
