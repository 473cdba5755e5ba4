"""What every model owes the stages. Naming a model in the registry puts it under these tests."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_spark.blocks import Budget, Local
from recsys_spark.blocks.saving import load, save
from recsys_spark.location import Location
from recsys_spark.models.registry import KINDS, model_from
from tests.conftest import SMALL_BLOCKS
from tests.networks import network_of

USERS, ITEMS, STRANGER = 40, 30, 39
EVERYONE = np.arange(USERS)
ALL_PAIRS = csr_array(np.ones((USERS, ITEMS), np.float32))
every_kind = pytest.mark.parametrize("kind", KINDS)


def small_network(engine):
    random = np.random.default_rng(0)
    alike = np.arange(USERS)[:, None] % 3 == np.arange(ITEMS) % 3
    ratings = (random.random(alike.shape) < np.where(alike, 0.6, 0.15)) * (
        random.integers(1, 4, alike.shape) + 2 * alike
    )
    trust = (random.random((USERS, USERS)) < 0.1) & ~np.eye(USERS, dtype=bool)
    ratings[STRANGER] = trust[STRANGER] = trust[:, STRANGER] = 0
    category = np.arange(ITEMS)[:, None] % 3 == np.arange(3)
    return network_of(engine, ratings=ratings, trust=trust, category=("item", "category", category))


def fit(kind, engine):
    fields = type(model_from({"kind": kind})).model_fields
    quick = {name: value for name, value in {"rank": 8, "iterations": 2}.items() if name in fields}
    return model_from({"kind": kind, **quick}).fit(small_network(engine))


def scores_of(fitted):
    scorers = [scorer for scorer in (fitted.ranker, fitted.predictor) if scorer is not None]
    return np.stack([scorer.score(EVERYONE, ALL_PAIRS) for scorer in scorers])


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    engine = Local(Budget(2**62, block_work=SMALL_BLOCKS))
    return request.param, fit(request.param, engine)


def test_every_pair_has_a_finite_score(case):
    scores = scores_of(case[1])
    assert np.isfinite(scores).all()
    assert (scores.std(axis=1) > 0).all()


def test_lists_are_the_best_eligible_items_in_order(case, local):
    ranker = case[1].ranker
    if ranker is None:
        pytest.skip("it only predicts ratings")
    seen, allowed = small_network(local).feedback.whole(), np.arange(ITEMS) % 5 > 0
    top = ranker.top(EVERYONE, 4, seen, allowed)
    scores = ranker.score(EVERYONE, ALL_PAIRS).reshape(USERS, ITEMS)
    eligible = allowed & (seen.toarray() == 0)
    assert top.nnz > 3 * USERS
    for user, items in enumerate(np.split(top.indices, top.indptr[1:-1])):
        assert eligible[user, items].all()
        assert len(set(items)) == len(items) <= 4
        best = np.sort(scores[user, eligible[user]])[::-1][: len(items)]
        np.testing.assert_allclose(scores[user, items], best, rtol=1e-3, atol=1e-5)


def test_fitting_again_gives_the_same_bits(case, local):
    np.testing.assert_array_equal(scores_of(fit(case[0], local)), scores_of(case[1]))


def test_routed_tasks_on_a_cluster_agree_with_local_placement(case, cluster):
    fitted = fit(case[0], cluster)
    (scores,) = cluster.run(lambda _: scores_of(fitted), 1)
    np.testing.assert_allclose(scores, scores_of(case[1]), rtol=1e-3, atol=1e-3)


def test_a_saved_model_scores_the_same(case, local, tmp_path):
    save(case[1], Location.of(tmp_path))
    np.testing.assert_array_equal(scores_of(load(Location.of(tmp_path), local)), scores_of(case[1]))


@every_kind
def test_settings_survive_the_manifest_and_tuning(kind):
    model = model_from({"kind": kind})
    table = {"kind": kind, **model.model_dump(mode="json", exclude_none=True)}
    assert model_from(table) == model
    for setting, values in model.search.items():
        assert [getattr(model_from(table | {setting: value}), setting) for value in values] == list(values)


@every_kind
def test_three_users_are_enough(kind, local):
    ratings = np.array([[5, 0, 1], [4, 2, 0], [0, 5, 0]])
    network = network_of(local, ratings=ratings, trust=np.eye(3, k=1), category=("item", "category", np.ones((3, 1))))
    fitted = model_from({"kind": kind}).fit(network)
    scorer = fitted.ranker or fitted.predictor
    assert np.isfinite(scorer.score(np.arange(3), csr_array(np.ones((3, 3), np.float32)))).all()
