"""The trees, and the biases that they are measured against."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_spark.blocks import Local
from recsys_spark.errors import InputError
from recsys_spark.models.biases import fit_biases
from recsys_spark.models.rating_trees import RatingTrees
from tests.networks import network_of

SHAPE = 600, 400
LOTS = np.random.default_rng(0).random(SHAPE)
TRAIN, TEST = LOTS < 0.08, LOTS > 0.95


def error(scorer, ratings):
    return np.sqrt(np.mean((scorer.score(np.arange(SHAPE[0]), csr_array(TEST)) - ratings[TEST]) ** 2))


def test_biases_match_ridge_regression_at_the_true_variances(routed):
    random = np.random.default_rng(1)
    ratings = 30 + random.normal(0, 0.5, (600, 1)) + random.normal(0, 0.25, 400) + random.normal(size=SHAPE)
    users, items = TRAIN.nonzero()
    design = csr_array(np.hstack([np.ones((len(users), 1)), np.eye(600)[users], np.eye(400)[items]]))
    ridge = np.diag(np.repeat([0, 1 / 0.5**2, 1 / 0.25**2], [1, 600, 400]))
    expected = np.linalg.solve(design.T @ design + ridge, design.T @ ratings[TRAIN])
    known = network_of(routed, ratings=ratings * TRAIN).ratings

    biases = fit_biases(known)

    np.testing.assert_allclose([biases.mean, *biases.users.whole(), *biases.items.whole()], expected, atol=0.04)
    np.testing.assert_allclose(biases.residuals(known).whole().data, ratings[TRAIN] - design @ expected, atol=0.06)


def test_many_good_ratings_outrank_one_perfect(local):
    ratings = np.zeros((200, 3))
    ratings[0, 0], ratings[:, 1], ratings[:, 2] = 5, np.resize([5, 5, 5, 4, 4], 200), np.resize([1, 2, 3, 4, 5], 200)
    once, often, _ = fit_biases(network_of(local, ratings=ratings).ratings).items.whole()
    assert often > once


def test_trees_learn_taste_by_category_from_a_sample():
    random = np.random.default_rng(1)
    categories = np.eye(10)[np.arange(400) % 10]
    ratings = 30 + random.normal(size=(600, 10)) @ categories.T + random.normal(0, 0.3, SHAPE)

    def fitted(members):
        network = network_of(Local(), ratings=ratings * TRAIN, category=("item", "category", members))
        return RatingTrees(trees=100, learning_rate=0.1, max_examples=8000).fit(network)

    real, shuffled = fitted(categories), fitted(random.permutation(categories))
    assert "a sample of 4" in real.notes[0]
    assert error(real.predictor, ratings) < 0.9 * error(shuffled.predictor, ratings)


def test_no_rating_leaks_into_its_own_features():
    """On noise, trees that had seen their targets would be confidently wrong about new pairs."""
    ratings = np.random.default_rng(1).integers(1, 6, SHAPE)
    fitted = RatingTrees(trees=100).fit(network_of(Local(), ratings=ratings * TRAIN))
    assert error(fitted.predictor, ratings) < 1.02 * ratings[TEST].std()


def test_events_are_refused(local):
    with pytest.raises(InputError, match="needs a rating column"):
        RatingTrees().fit(network_of(local, np.ones((2, 2))))
