from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_spark.blocks import Local
from recsys_spark.models.circles import Circles
from recsys_spark.models.factoring import by_category
from recsys_spark.models.factoring.trust_circles import TrustCircles
from recsys_spark.models.heteromf import HeteroMF
from recsys_spark.models.mf import MF
from recsys_spark.models.socialmf import SocialMF
from tests.factors.planted import all_scores, random_edges, random_ratings
from tests.networks import network_of

U, V, W, X = range(4)
WEIGHTINGS = {"equal": 1 / 2, "expertise": 9 / 10, "votes": 45 / 47, "split": 9 / 14}


def worked_example(engine):
    counts = np.array([[1, 1, 0], [9, 1, 10], [1, 1, 0], [3, 0, 1]])
    trust = np.zeros((4, 4))
    trust[U, [V, W]] = trust[X, V] = 1
    events = (np.arange(10) < counts[:, :, None]).reshape(4, 30)
    return network_of(engine, 1.0 * events, trust=trust, category=("item", "category", np.eye(3).repeat(10, axis=0)))


def overlapping(engine, shape=(40, 30)):
    """Items have any number of categories, and one category has no items."""
    categories = random_edges(3, (shape[1], 5), 0.3) * (np.arange(5) > 0)
    assert {0, 1, 2} <= set(categories.sum(axis=1))
    edges = {"trust": random_edges(1, (shape[0], shape[0])), "category": ("item", "category", categories)}
    return network_of(engine, ratings=random_ratings(shape=shape), **edges), categories


@pytest.mark.parametrize(("weighting", "share"), WEIGHTINGS.items())
def test_the_worked_example(routed, weighting, share):
    circles = TrustCircles.of(worked_example(routed))
    members, trust = circles.circle(0, weighting)
    assert list(members) == [U, V, W, X]
    np.testing.assert_allclose(trust.toarray(), [[0, share, 1 - share, 0], [0] * 4, [0] * 4, [0, 1, 0, 0]], rtol=1e-5)
    members, trust = circles.circle(2, weighting)
    assert (list(members), trust.toarray().tolist()) == ([V, X], [[0, 0], [1, 0]])


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_each_circle_sums_to_one(routed, weighting):
    circles = TrustCircles.of(overlapping(routed)[0])
    assert circles.circle(0, weighting)[1].shape == (0, 0)
    for category in range(1, 5):
        trust = circles.circle(category, weighting)[1]
        np.testing.assert_allclose(trust.sum(axis=1), np.diff(trust.indptr) > 0, rtol=1e-5)


def test_an_item_gets_the_mean_of_its_categories_or_else_the_plain_model(local):
    ratings, trust = random_ratings(), random_edges(1, (40, 40))

    def scores(*spans):
        categories = np.column_stack([np.isin(np.arange(30), span) for span in spans])
        network = network_of(local, ratings=ratings, trust=trust, category=("item", "category", categories))
        return all_scores(Circles(rank=6).fit(network).predictor, (40, 30))

    first, second, both = scores(range(15)), scores(range(10, 25)), scores(range(15), range(10, 25))
    plain = all_scores(MF(rank=6).fit(network_of(local, ratings=ratings)).predictor, (40, 30))
    assert np.abs(first - second)[:, 10:15].max() > 0.05
    expected = [first[:, :10], (first + second)[:, 10:15] / 2, second[:, 15:25], plain[:, 25:]]
    np.testing.assert_allclose(both, np.hstack(expected), atol=1e-3)


def test_one_category_of_everything_is_socialmf(local):
    edges = {"trust": random_edges(1, (40, 40)), "category": ("item", "category", np.ones((30, 1)))}
    network = network_of(local, random_ratings().sign(), **edges)
    settings = {"rank": 2, "iterations": 200, "social_weight": 20}
    circles, social = Circles(**settings, trust="equal", anchor=0).fit(network), SocialMF(**settings).fit(network)
    np.testing.assert_allclose(all_scores(circles.ranker, (40, 30)), all_scores(social.ranker, (40, 30)), atol=0.02)


@pytest.mark.parametrize(
    "model",
    [Circles(rank=6), Circles(rank=8, ratings="all", feedback="implicit"), HeteroMF(contexts="categories")],
    ids=["own", "all", "heteromf"],
)
def test_lists_across_categories_are_exact(routed, model, monkeypatch):
    for name, size in {"_TILE_ITEMS": 70, "_TILE_USERS": 7, "_STRIP": 4, "_PAIRS_AT_ONCE": 999}.items():
        monkeypatch.setattr(by_category, name, size)
    network, _ = overlapping(routed, (40, 200))
    ranker, users, allowed = model.fit(network).ranker, np.arange(1, 40, 2), np.arange(200) % 7 > 0
    seen = network.feedback.take(users)
    scores = np.where(allowed & (seen.toarray() == 0), all_scores(ranker, (40, 200))[users], -np.inf)
    top = ranker.top(users, 5, seen, allowed)
    np.testing.assert_array_equal(top.indices.reshape(-1, 5), np.argsort(-scores)[:, :5])
    np.testing.assert_allclose(top.data.reshape(-1, 5), -np.sort(-scores)[:, :5], atol=1e-4)
    assert ranker.top(users, 5, seen, np.zeros(200, bool)).nnz == 0
    assert ranker.top(users[:0], 5, csr_array((0, 200)), None).shape == (0, 200)


def test_a_category_too_large_for_a_task_is_reported(local):
    network, _ = overlapping(Local(replace(local.budget, task_bytes=1)))
    fitted = Circles(rank=6).fit(network)
    assert fitted.notes == ["4 categories do not fit engine.task_mb, and are left to the plain model"]
    plain = MF(rank=6).fit(network)
    np.testing.assert_array_equal(all_scores(fitted.predictor, (40, 30)), all_scores(plain.predictor, (40, 30)))
