"""Each fit is a stationary point of its objective as written out densely here, and records that objective."""

import numpy as np
import pytest

from recsys_spark.models.als import ALS
from recsys_spark.models.cmf import CMF
from recsys_spark.models.factoring.absent import with_zeros
from recsys_spark.models.factoring.contexts import whole_relation
from recsys_spark.models.factoring.mean_field import MeanField
from recsys_spark.models.heteromf import HeteroMF
from recsys_spark.models.mf import MF
from recsys_spark.models.socialmf import SocialMF
from tests.factors.planted import all_scores, random_edges, random_ratings
from tests.networks import network_of

RATINGS, TRUST, TAGS = random_ratings(), random_edges(1, (40, 40)), 2 * random_edges(2, (30, 12), 0.3)
TRUST[:5] = 0
R = RATINGS.toarray()
OBSERVED = R > 0
CONVERGED = {"rank": 3, "iterations": 150, "steps": 4, "regularisation": 1.0, "frequency_scaling": 0, "alpha": 3}


def assert_minimum(objective, fitted, *arrays):
    arrays = [array.astype(np.float64) for array in arrays]
    assert fitted.losses[-1] == pytest.approx(objective(*arrays), rel=1e-4)
    assert (np.diff(fitted.losses) <= 1e-5 * fitted.losses[-1]).all()
    assert min(np.abs(array).max() for array in arrays) > 0.1
    for array in arrays:
        for place in np.ndindex(array.shape):
            array[place] += 1e-4
            above = objective(*arrays)
            array[place] -= 2e-4
            assert abs(above - objective(*arrays)) / 2e-4 < 0.05
            array[place] += 1e-4


def squares(*arrays):
    return sum((array**2).sum() for array in arrays)


def confident(strengths, scores, alpha):
    return ((1 + alpha * np.abs(strengths)) * ((strengths > 0) - scores) ** 2).sum()


def social(q):
    trusts = TRUST.any(axis=1)
    return squares(q[trusts] - TRUST[trusts] / TRUST[trusts].sum(axis=1, keepdims=True) @ q)


def factors(fitted):
    return [matrix.whole() for matrix in fitted.factors.values()]


@pytest.mark.parametrize("power", [0, 0.5])
def test_als(routed, power):
    network = network_of(routed, ratings=RATINGS)
    strengths = network.feedback.whole().toarray()
    of_users, of_items = ((1 + 3 * np.abs(strengths).sum(axis=axis)) ** power for axis in (1, 0))
    fitted = ALS(**CONVERGED | {"frequency_scaling": power}).fit(network)

    def objective(x, y):
        return confident(strengths, x @ y.T, 3) + of_users @ (x**2).sum(axis=1) + of_items @ (y**2).sum(axis=1)

    assert_minimum(objective, fitted, *factors(fitted))


@pytest.mark.parametrize("beta", [0, 4])
def test_weighted_ratings_with_biases_and_trust(routed, beta):
    network = network_of(routed, ratings=RATINGS, trust=TRUST)
    network.ages = network.ratings.revalued(lambda ratings: 7 * (ratings % 2))
    settings = CONVERGED | {"bias_regularisation": 2, "half_life_days": 7}
    fitted = (SocialMF(**settings, social_weight=beta) if beta else MF(**settings)).fit(network)
    mean, unit, weights = RATINGS.data.mean(), RATINGS.data.std(), OBSERVED * 0.5 ** (R % 2)

    def objective(q, p, b_users, b_items):
        errors = (R - mean) / unit - b_users[:, None] - b_items - q @ p.T
        return (weights * errors**2).sum() + squares(q, p) + 2 * squares(b_users, b_items) + beta * social(q)

    biases = fitted.predictor.users.whole()[:, -2], (fitted.predictor.items.whole()[:, -1] - mean) / unit
    assert_minimum(objective, fitted, *factors(fitted), *biases)


def test_implicit_socialmf(routed):
    network = network_of(routed, 1.0 * OBSERVED, trust=TRUST)
    fitted = SocialMF(**CONVERGED, social_weight=4).fit(network)
    assert fitted.predictor is None
    assert_minimum(
        lambda q, p: confident(OBSERVED, q @ p.T, 3) + squares(q, p) + 4 * social(q), fitted, *factors(fitted)
    )


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_cmf(local, loss):
    network = network_of(local, 1.0 * OBSERVED, tag=("item", "tag", TAGS))
    settings = {"relations": {"tag": {"loss": loss}}, "relation_weight": 0.5, "relation_alpha": 2, "zeros": 2}
    fitted = CMF(**CONVERGED | settings | {"iterations": 400}).fit(network)
    sample = with_zeros(network.edges["tag"].matrix, network.nodes["item"].keys, 2, 0).whole().tocoo()
    x = np.sign(sample.data) if loss == "logistic" else sample.data
    mean, spread = x.mean(), x.std()

    def relation(scores):
        theta = scores[sample.row, sample.col]
        if loss == "logistic":
            variance = mean * (1 - mean)
            eta = np.log(mean / (1 - mean)) + spread / variance * theta
            return 2 * variance / spread**2 * (np.log1p(np.exp(eta)) - x * eta).sum()
        if loss == "poisson":
            rate = mean * np.exp(spread / mean * theta)
            return 2 * mean / spread**2 * (rate - x + x * np.log(np.maximum(x, 1) / rate)).sum()
        return confident(TAGS, scores, 2)

    def objective(q, p, z):
        return confident(OBSERVED, q @ p.T, 3) + 0.5 * relation(p @ z.T) + squares(q, p, z)

    assert_minimum(objective, fitted, *factors(fitted))


def test_a_rank_one_matrix_is_completed(local):
    model = MF(rank=1, biases=False, regularisation=1e-6, iterations=100)
    fitted = model.fit(network_of(local, ratings=np.array([[1, 2], [2, 0]])))
    assert all_scores(fitted.predictor, (2, 2))[1, 1] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("contexts", ["relations", "categories"])
def test_em_lowers_the_free_energy(routed, contexts):
    network = network_of(routed, ratings=RATINGS, trust=TRUST, category=("item", "category", TAGS))
    losses = HeteroMF(contexts=contexts, max_contexts=4, iterations=30).fit(network).losses
    assert (np.diff(losses) < 1e-3).all()
    assert losses[-1] < losses[0] - 1


def test_em_matches_a_dense_mean_field(local):
    """The same updates with dense arrays, started at the fit, leave it where it is."""
    network = network_of(local, ratings=RATINGS)
    posterior = MeanField(
        [facets := whole_relation("user", "item", network.ratings.revalued(lambda r: r - 3))],
        {name: nodes.keys for name, nodes in network.nodes.items()},
        {},
        rank=2,
        seed=0,
    )
    posterior.run(300)
    z = [posterior.factors(facet).whole() for facet in facets]
    s = [facet.moments.whole()[:, 1] for facet in facets]
    lengths = [(each**2).sum(axis=1) for each in z]
    errors = (R - 3 - z[0] @ z[1].T) ** 2 + np.outer(lengths[0], s[1]) + np.outer(s[0], lengths[1] + 2 * s[1])
    tau = (OBSERVED.sum() + 20) / (errors[OBSERVED].sum() + 20)
    (a,), (transfer,), base = facets[0].precision, facets[0].transfer, posterior.bases["user"].whole()
    for user, rated in enumerate(OBSERVED):
        precision = (a + tau * s[1][rated].sum()) * np.eye(2) + tau * z[1][rated].T @ z[1][rated]
        mean = np.linalg.solve(precision, a * transfer @ base[user] + tau * (R[user, rated] - 3) @ z[1][rated])
        np.testing.assert_allclose(z[0][user], mean, atol=0.01)
        assert s[0][user] == pytest.approx(2 / precision.trace(), rel=0.01)
    # Λ·b = a_l·Mᵀ·z with Λ = a·I + a_l·Mᵀ·M, so what is left of the right side is one multiple of b.
    left = a * (z[0] - base @ transfer.T) @ transfer
    np.testing.assert_allclose(left, np.vdot(left, base) / np.vdot(base, base) * base, atol=0.01)
