from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Sparse
from recsys_spark.blocks.sparse import best_of_rows
from recsys_spark.errors import InputError
from recsys_spark.models.biases import fit_biases
from recsys_spark.models.heterec import factorise, learn_weights
from recsys_spark.models.heterecom import path_weights
from recsys_spark.models.paths.language import parse_path, schema_of
from recsys_spark.models.paths.mixing import mixed, personal_weights, unified_weights
from recsys_spark.models.registry import model_from
from tests.networks import network_of
from tests.similarity.references import assert_best, overlap, random_network, ratio, reference


def fit(network, kind, **settings):
    model = model_from({"kind": kind, **settings})
    model.check(schema_of(network))
    return model.fit(network)


def all_scores(scorer, network):
    shape = network.feedback.shape
    return scorer.score(np.arange(shape[0]), csr_array(np.ones(shape, np.float32))).reshape(shape)


def off_diagonal(matrix):
    return matrix * (1 - np.eye(len(matrix)))


@pytest.mark.parametrize("measure", ["cosine", "jaccard", "cooccurrence", "damped_cooccurrence"])
@pytest.mark.parametrize("kind", ["user_knn", "item_knn"])
def test_knn_ranks_by_the_sum_and_predicts_by_the_mean(routed, kind, measure):
    network = random_network(routed)
    R, ratings = network.positive.whole().toarray(), network.ratings.whole().toarray()
    W = off_diagonal(overlap(R if kind == "user_knn" else R.T, measure, 2))
    vote = (lambda values: W @ values) if kind == "user_knn" else (lambda values: values @ W)
    fitted = fit(network, kind, measure=measure, shrinkage=2, damping=0)
    np.testing.assert_allclose(all_scores(fitted.ranker, network), vote(R), atol=1e-5)
    biases = all_scores(fit_biases(network.ratings), network)
    expected = biases + ratio(vote((ratings - biases) * (ratings > 0)), vote(ratings > 0))
    np.testing.assert_allclose(all_scores(fitted.predictor, network), expected, atol=1e-4)


def test_item_knn_by_the_candidates_neighbours_with_rare_users_counting_more(routed):
    network = random_network(routed)
    R, touched = network.positive.whole().toarray(), network.feedback.whole().toarray() != 0
    common = touched.T @ ratio(touched, np.sqrt(touched.sum(1, keepdims=True)))
    W = off_diagonal(ratio(common, np.sqrt(np.outer(touched.sum(0), touched.sum(0)))))
    settings = {"measure": "cosine", "binary": True, "discount": 0.5, "neighbours_of": "candidate", "k": 4}
    ranker = fit(network, "item_knn", **settings).ranker
    assert_best(best_of_rows(ranker.right.T.whole(), 30), W, 4)
    np.testing.assert_allclose(all_scores(ranker, network), R @ ranker.right.whole(), atol=1e-5)


def test_knn_along_a_path_reaches_an_item_with_no_ratings(local):
    network = network_of(local, [[1, 0, 0]], tag=("item", "tag", [[1, 0], [0, 1], [1, 1]]))
    np.testing.assert_allclose(
        all_scores(fit(network, "item_knn", path="item-tag-item").ranker, network), [[0, 0, 2 / 3]]
    )


def test_a_disliked_item_does_not_attract_its_neighbours(local):
    network = network_of(local, ratings=[[5, 5], [1, 0]])
    for kind, binary in product(("item_knn", "user_knn", "rp3beta"), (False, True)):
        assert not all_scores(fit(network, kind, binary=binary).ranker, network)[1].any()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "item_knn", "measure": "pathsim"}, "needs a path"),
        ({"kind": "user_knn", "path": "item-tag-item"}, "from user to user"),
        ({"kind": "heterec", "paths": ["item-user-user-item"]}, "needs a round trip"),
        ({"kind": "heterecom", "path": "user-item-tag"}, "from user to item"),
        ({"kind": "semrec"}, "no rating column"),
        ({"kind": "user_knn", "path": "user=item=user"}, "no rating column"),
    ],
)
def test_settings_that_cannot_work_are_named(local, table, message):
    network = network_of(local, np.eye(3), trust=np.eye(3, k=1), tag=("item", "tag", np.eye(3)))
    with pytest.raises(InputError, match=message):
        fit(network, **table)


def test_a_pruned_hub_is_reported_and_the_others_stay_exact(local):
    events = np.zeros((40, 3))
    events[:, 0] = events[:2, 1] = 1
    fitted = fit(network_of(local, events), "user_knn", prune=5, measure="cosine")
    similar = fitted.ranker.left.whole()
    assert "pruned 1 hubs to 5 links" in fitted.notes[0]
    assert np.diff(similar.indptr).max() <= 6
    assert similar[0, 1] >= 0.499


def test_rp3beta_is_the_three_step_walk(routed):
    network = random_network(routed)
    R = network.positive.whole().toarray()
    to_items, to_users = (ratio(side, side.sum(1, keepdims=True)) ** 0.7 for side in (R, R.T))
    expected = to_items @ off_diagonal(ratio(to_users @ to_items, R.sum(0) ** 0.4))
    scores = all_scores(fit(network, "rp3beta", alpha=0.7, beta=0.4).ranker, network)
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_heterecom_weights_on_the_hetesim_example(local):
    network = network_of(local, link=("a", "b", [[1, 1, 0, 0], [0, 1, 1, 1], [0, 0, 0, 1]]))
    paths = [parse_path(text, schema_of(network)) for text in ("a-b", "a-b-a-b")]
    np.testing.assert_allclose(path_weights(network, paths), [0.915669, 0.084331], atol=1e-6)


@pytest.mark.parametrize(("settings", "count"), [({}, 9), ({"length": 2}, 3), ({"path": "user-item-tag-item"}, 1)])
def test_heterecom_is_the_weighted_sum_of_hetesim(routed, settings, count):
    network = random_network(routed)
    fitted = fit(network, "heterecom", **settings)
    expected = sum(weight * reference(network, text, "hetesim") for text, weight in fitted.path_weights.items())
    assert (len(fitted.path_weights), sum(fitted.path_weights.values())) == (count, pytest.approx(1))
    np.testing.assert_allclose(all_scores(fitted.ranker, network), expected, atol=1e-5)


def test_non_negative_factors_meet_the_optimality_conditions(routed):
    rng = np.random.default_rng(0)
    R, S = (rng.random((40, 30)) < 0.2).astype(np.float32), np.eye(30, dtype=np.float32) + np.float32(0.1)
    feedback = Sparse.from_matrix(routed, R)
    start = Blocks.of(routed, feedback.cuts, rng.random((40, 3), np.float32))
    factors = factorise(feedback, lambda v: Blocks.of(routed, v.cuts, S @ v.whole()), start, 300)
    U, V = (side.whole() for side in factors)
    error = U @ V.T - R @ S
    for side, gradient in ((U, error @ V), (V, error.T @ U)):
        np.testing.assert_allclose(np.minimum(side, gradient), 0, atol=0.01)


def test_heterec_weights_minimise_the_bpr_loss():
    rng = np.random.default_rng(0)
    margins, shares = rng.normal([1, 0.2, -1], 1, (300, 3)), rng.dirichlet([1, 1], 300)

    def loss(flat):
        return (
            np.log1p(np.exp(-np.einsum("nc,cq,nq->n", shares, flat.reshape(2, 3), margins))).sum() + 0.05 * flat @ flat
        )

    theta, losses = learn_weights(margins, shares, 0.1)
    np.testing.assert_allclose(theta.ravel(), minimize(loss, np.ones(6), bounds=[(0, None)] * 6).x, atol=1e-3)
    assert losses[-1] == pytest.approx(loss(theta.ravel()))


def test_semrec_on_the_worked_example(local):
    network = network_of(local, ratings=[[5, 1, 0], [1, 5, 0], [5, 1, 4], [5, 2, 2]])
    for reading in ("pooled", "by_level"):
        fitted = fit(network, "semrec", residuals=False, damping=0, reading=reading)
        assert fitted.path_weights == {"user=item=user": 1}
        assert all_scores(fitted.predictor, network)[0, 2] == pytest.approx(10 / 3)


def test_semrec_falls_back_on_the_biases(local):
    network = network_of(local, ratings=[[5, 0, 0], [5, 4, 0], [0, 0, 1]])
    biases, predicted = (
        all_scores(s, network) for s in (fit_biases(network.ratings), fit(network, "semrec").predictor)
    )
    np.testing.assert_array_equal(predicted[2], biases[2])


def test_unified_weights_recover_a_planted_mix_over_missing_paths():
    rng = np.random.default_rng(0)
    evidence = (rng.random((5000, 3)) < 0.7).astype(float)
    corrections, planted = rng.normal(size=(5000, 3)) * evidence, np.array([0.6, 0.3, 0.1])
    found, _ = unified_weights(corrections, evidence, mixed(corrections, evidence, planted))
    np.testing.assert_allclose(found, planted, atol=0.01)


@pytest.mark.parametrize("smoothing", [0, 3])
def test_personal_weights_minimise_their_objective(routed, smoothing):
    rng = np.random.default_rng(0)
    F, errors, unified = rng.normal(size=(8, 4, 3)), rng.normal(size=(8, 4)), np.float32([0.5, 0.3, 0.2])
    S = off_diagonal(rng.random((8, 8)) < 0.4) * (np.arange(8) > 0)[:, None]
    S = ratio(S, S.sum(1, keepdims=True))

    def loss(flat):
        W = flat.reshape(8, 3)
        fitting = ((errors - np.einsum("unp,up->un", F, W)) ** 2).sum()
        return fitting + 2 * ((W - unified) ** 2).sum() + smoothing * ((W - S @ W)[S.any(1)] ** 2).sum()

    cuts, on_simplex = np.array([0, 3, 8]), {"type": "eq", "fun": lambda flat: flat.reshape(8, 3).sum(1) - 1}
    moments = Blocks.of(routed, cuts, F.transpose(0, 2, 1) @ np.dstack([F, errors]))
    found = personal_weights(moments, unified, 2, Sparse.from_matrix(routed, S, cuts, cuts), smoothing, steps=150)
    best = minimize(loss, np.tile(unified.astype(float), 8), bounds=[(0, 1)] * 24, constraints=on_simplex, tol=1e-12)
    np.testing.assert_allclose(found.whole().ravel(), best.x, atol=2e-3)


def planted(engine, shuffled, each):
    """Groups of friends with one taste. Returns the network, each pair's affinity, and which pairs it holds."""
    rng = np.random.default_rng(0)
    groups, kinds = rng.integers(0, 8, 400), rng.integers(0, 8, 240)
    alike = groups[:, None] == kinds
    trust = off_diagonal((groups[:, None] == groups) & (rng.random((400, 400)) < 0.3))
    category = kinds[:, None] == np.arange(8)
    rated = rng.random(alike.shape) < each(alike)
    ratings = rated * np.clip(np.rint(rng.normal(3 + 1.5 * alike, 0.5)), 1, 5)
    if shuffled:
        trust, category = off_diagonal(rng.permutation(trust)), rng.permutation(category)
    return network_of(engine, ratings=ratings, trust=trust, category=("item", "category", category)), alike, rated


@pytest.mark.parametrize("settings", [{"kind": "heterec"}, {"kind": "heterec", "clusters": 4}, {"kind": "heterecom"}])
def test_real_edges_rank_better_than_shuffled_ones(local, settings):
    def precision(shuffled):
        network, alike, rated = planted(local, shuffled, lambda alike: np.where(alike, 0.08, 0.003))
        top = fit(network, **settings).ranker.top(np.arange(400), 10, csr_array(rated), None)
        return alike[top.nonzero()].sum() / 4000

    assert precision(False) > precision(True) + 0.1


@pytest.mark.parametrize("weights", ["unified", "personal", "regularised"])
def test_real_edges_predict_better_than_shuffled_ones(local, weights):
    def error(shuffled):
        network, alike, rated = planted(local, shuffled, lambda alike: np.where(alike, 0.15, 0.03))
        predicted = all_scores(fit(network, "semrec", weights=weights).predictor, network)
        return np.sqrt(((predicted - 3 - 1.5 * alike)[~rated] ** 2).mean())

    assert error(False) < 0.95 * error(True)
