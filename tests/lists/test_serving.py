import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import log_softmax

from recsys_spark.blocks import Blocks, Local
from recsys_spark.kernels.perceptron import Perceptron, Scaler
from recsys_spark.models.dot import Dot
from recsys_spark.models.features import Features
from recsys_spark.models.metrics import category_metrics, list_metrics
from recsys_spark.models.popular import Popularity
from recsys_spark.models.product import Product
from recsys_spark.models.serving import Cap, fill
from recsys_spark.models.signals import latest_signals
from recsys_spark.stages.tuning import tune
from tests.networks import network_of


def whole(values):
    return Blocks.of(Local(), np.array([0, len(values)]), np.asarray(values, np.float32))


def rows_of(ranked):
    return [row.tolist() for row in np.split(ranked.indices, ranked.indptr[1:-1])]


def ranked_of(rows, width):
    items = np.array([item for row in rows for item in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(items), np.float32), items, starts), shape=(len(rows), width))


def test_seen_items_are_masked_before_selecting():
    chain = {"model": Dot(whole([[1]]), whole(np.arange(15, 0, -1)[:, None]))}
    assert rows_of(fill(chain, np.arange(1), 5, ranked_of([range(10)], 15)).ranked) == [[10, 11, 12, 13, 14]]


def test_short_lists_have_no_filler():
    lists = fill({"popular": Popularity(whole(np.ones(5)))}, np.arange(2), 3, ranked_of([range(4), range(5)], 5))
    assert rows_of(lists.ranked) == [[4], []]


@given(st.integers(0, 9999), st.integers(1, 8), st.sampled_from([None, 1, 2]))
def test_filling_agrees_with_a_plain_loop(seed, k, most):
    random = np.random.default_rng(seed)
    users, items, popularity = random.integers(0, 3, (6, 1)), random.integers(0, 4, (40, 1)), random.integers(0, 9, 40)
    seen, allowed, categories = random.random((6, 40)) < 0.3, random.random(40) < 0.7, random.random((40, 3)) < 0.5
    chain = {"model": Dot(whole(users), whole(items)), "popular": Popularity(whole(popularity))}
    cap = most and Cap(most, csr_array(categories))
    lists = fill(chain, np.arange(6), k, csr_array(seen.astype(np.float32)), allowed, cap)
    for user, found in enumerate(rows_of(lists.ranked)):
        scores, expected = users[user, 0] * items[:, 0], []
        for item in [
            *(i for i in np.argsort(-scores, kind="stable") if scores[i]),
            *np.argsort(-popularity, kind="stable"),
        ]:
            room = most is None or categories[[*expected, item]].sum(axis=0).max() <= most
            if allowed[item] and not seen[user, item] and item not in expected and room and len(expected) < k:
                expected.append(item)
        assert found == expected
    assert all((np.diff(scores) <= 0).all() for scores in np.split(lists.ranked.data, lists.ranked.indptr[1:-1]))


def test_the_worked_example_of_the_metrics():
    a, b, c, d, e, x, y, z = range(8)
    ranked, relevant = ranked_of([[a, x, y], [a, x, b], []], 8), ranked_of([[a], [a, b, c, d, e], [z]], 8)
    values = list_metrics(ranked, relevant, 3)
    assert values["precision"].mean() == pytest.approx(1 / 3)
    assert values["recall"].mean() == pytest.approx(7 / 15)
    assert values["ndcg"].tolist() == pytest.approx([1, 1.5 / (1.5 + 1 / np.log2(3)), 0])
    assert values["map"].tolist() == pytest.approx([1, (1 + 2 / 3) / 3, 0])
    assert values["mrr"].tolist() == [1, 1, 0]
    only_b = csr_array(np.eye(8, dtype=np.float32)[:, [b]])
    assert category_metrics(ranked, relevant, 3, only_b)["ndcg"].data.tolist() == [0.5]


def test_the_perceptrons_gradients_are_those_of_its_loss():
    random = np.random.default_rng(0)
    network = Perceptron(*(random.normal(size=shape) for shape in ((3, 4), 4, 4, 3)))
    rows, targets, sizes = random.normal(size=(7, 3)), np.array([0, 1, 0.5, 0, 0, 2, 0]), np.array([3, 4])

    def loss():
        scores = np.maximum(rows @ network.inner + network.biases, 0) @ network.outer + rows @ network.direct
        return -(targets @ np.concatenate([log_softmax(scores[:3]), log_softmax(scores[3:])])) / 2

    for weight, gradient in zip(network.weights, network.gradients(rows, targets, sizes), strict=True):
        for place in np.ndindex(weight.shape):
            before = loss()
            weight[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[place], abs=1e-4)


def test_scaling_a_models_scores_does_not_change_what_the_blend_sees(local):
    random = np.random.default_rng(0)
    network = network_of(local, random.random((20, 90)) < 0.1)
    users, items, other = (random.normal(size=(count, 4)) for count in (20, 90, 90))

    def rows(factor):
        models = {"a": Dot(whole(users * factor), whole(items)), "b": Dot(whole(users), whole(other))}
        features = Features.of(network, models, {})
        pool = features.pool(np.arange(20), 5, network.feedback.whole(), None)
        columns = np.stack(list(features.columns(np.arange(20), pool).values()))
        return Scaler.of(columns).rows(columns)

    np.testing.assert_allclose(rows(1000), rows(1), atol=1e-4)


def test_the_latest_items_count_by_their_distance_from_the_users_last_event(local):
    network = network_of(local, np.array([[1, 1, -0.3], [0, 1, 0]]))
    network.ages = network_of(local, np.array([[130, 100, 160], [0, 900, 0]])).feedback
    itself = Product(network.positive, network_of(local, np.eye(3)).feedback, through_items=True)
    (signal,) = latest_signals(network, {"knn": itself, "other": Product(network.positive, itself.right)}).values()
    assert signal.ranker.score(np.arange(2), csr_array(np.ones((2, 3)))).tolist() == [0.5, 1, 0, 0, 1, 0]


def test_tuning_climbs_within_its_budget():
    def quality(table):
        return -abs(table["size"] - 2) + (table["kind"] == "b")

    choices = {"size": (1, 2, 4, 8, 16), "kind": ("a", "b")}
    assert tune({"size": 8, "kind": "a"}, choices, 20, quality)[0] == {"size": 2, "kind": "b"}
    best, trials = tune({"size": 8, "kind": "a"}, choices, 3, quality)
    assert (best, len(trials)) == ({"size": 4, "kind": "a"}, 3)
