import numpy as np
import pytest

from recsys_spark.blocks import Budget, Local
from recsys_spark.errors import InputError
from recsys_spark.models.ease import EASE
from tests.networks import network_of


def exact_weights(R, ridge):
    P = np.linalg.inv(R.T @ R + ridge * np.eye(R.shape[1]))
    return np.eye(len(P)) - P / np.diag(P)


def weights(model, engine, R):
    return model.fit(network_of(engine, R)).ranker.right.whole().toarray()


def communities(count, size):
    """Communities with no user in common, and their items shuffled together."""
    random = np.random.default_rng(0)
    inside = np.arange(40 * count)[:, None] % count == random.permutation(count * size) % count
    return inside * (random.random(inside.shape) < 0.6) * random.choice([0.3, 1], inside.shape)


@pytest.mark.parametrize("placement", ["local", "routed"])
def test_a_small_catalogue_is_solved_exactly(placement, request):
    R = (np.random.default_rng(0).random((80, 50)) < 0.2) * 1.0
    R[:, 7] = 0
    found = weights(EASE(regularisation=5), request.getfixturevalue(placement), R)
    np.testing.assert_allclose(found, exact_weights(R, 5), atol=1e-5)


def test_binary_links_items_by_dislikes_but_gives_them_no_vote(local):
    random = np.random.default_rng(0)
    stars = (random.random((80, 50)) < 0.2) * random.choice([1, 3, 5], (80, 50))
    ranker = EASE(regularisation=5, binary=True).fit(network_of(local, ratings=stars)).ranker
    np.testing.assert_allclose(ranker.right.whole().toarray(), exact_weights(np.sign(stars), 5), atol=1e-5)
    np.testing.assert_array_equal(ranker.left.whole().toarray(), stars > 1)


def test_groups_come_close_to_the_exact_weights(engine):
    R = communities(8, 12)
    found = weights(EASE(regularisation=5, block_items=32), engine, R)
    assert np.linalg.norm(found - exact_weights(R, 5)) < 0.05 * np.linalg.norm(found)


def test_pruning_keeps_each_rows_largest_entries_of_the_inverse(local):
    R = np.random.default_rng(0).random((60, 30))
    P = np.abs(np.linalg.inv(R.T @ R + np.eye(30))) * (1 - np.eye(30))
    kept = np.sort(P, axis=1)[:, [-4]] <= P
    found = weights(EASE(regularisation=1, k=4), local, R)
    np.testing.assert_allclose(found, exact_weights(R, 1) * (kept | kept.T), atol=1e-4)


def test_caps_are_reported():
    fitted = EASE(max_items=70).fit(network_of(Local(Budget(task_bytes=20_000)), communities(8, 12)))
    assert "groups of 15 items" in fitted.notes[0]
    assert "70 most popular" in fitted.notes[1]
    assert fitted.ranker.right.whole().toarray().any(axis=1).sum() == 70


def test_a_singular_matrix_names_the_cure(local):
    with pytest.raises(InputError, match="too small for this data; raise it"):
        EASE(regularisation=1e-20).fit(network_of(local, np.ones((4, 5))))
