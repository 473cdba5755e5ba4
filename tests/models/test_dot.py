import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Budget, Local
from recsys_spark.models.dot import Dot, neighbours


def cut(engine, vectors, blocks=3):
    cuts = np.unique(np.linspace(0, len(vectors), blocks + 1).astype(int))
    return Blocks.of(engine, cuts, np.asarray(vectors, np.float32)).map(lambda block: block)


def rows(lists):
    return [row.tolist() for row in np.split(lists.indices, lists.indptr[1:-1])]


@given(
    shape=st.tuples(st.integers(1, 300), st.sampled_from([1, 7, 512, 513, 2500]), st.integers(1, 9)),
    k=st.sampled_from([1, 2, 10, 100]),
    shares=st.tuples(st.sampled_from([0, 0.1, 0.99]), st.sampled_from([0.01, 0.5, 1])),
    broadcast=st.sampled_from([0, 2**62]),
)
def test_top_equals_a_full_sort(shape, k, shares, broadcast):
    (users, items, rank), random, engine = shape, np.random.default_rng(shape), Local(Budget(broadcast))
    # Small integers make exact scores with many ties, and unequal lengths let tiles be skipped.
    X = random.integers(-2, 3, (users, rank))
    Y = random.integers(-2, 3, (items, rank)) * np.minimum(random.zipf(2, (items, 1)), 50)
    seen, allowed = random.random((users, items)) < shares[0], random.random(items) < shares[1]
    eligible, scores = ~seen & allowed & Y.any(axis=1) & X.any(axis=1)[:, None], X @ Y.T

    found = Dot(cut(engine, X), cut(engine, Y)).top(np.arange(users), k, csr_array(seen), allowed)

    order = np.argsort(-scores, axis=1, kind="stable")
    assert rows(found) == [best[kept[best]][:k].tolist() for best, kept in zip(order, eligible, strict=True)]
    assert np.array_equal(found.data, scores[np.repeat(np.arange(users), np.diff(found.indptr)), found.indices])
    assert (found.dtype, found.indices.dtype) == (np.float32, np.int32)


def test_seen_items_are_masked_before_selecting(local):
    model = Dot(cut(local, np.ones((3, 1))), cut(local, np.arange(15, 0, -1)[:, None]))
    seen = csr_array(np.arange(15) < np.array([[10], [14], [15]]))
    assert rows(model.top(np.arange(3), 5, seen, None)) == [[10, 11, 12, 13, 14], [14], []]


@pytest.mark.parametrize("placement", ["local", "routed"])
def test_score_and_because(placement, request):
    engine, random = request.getfixturevalue(placement), np.random.default_rng(0)
    X, Y, users = random.normal(size=(30, 5)), random.normal(size=(40, 5)), np.arange(1, 30, 2)
    pairs, liked = csr_array(random.random((15, 40)) < 0.2), random.random((15, 40)) < 0.08
    model, (row, column) = Dot(cut(engine, X), cut(engine, Y)), pairs.nonzero()
    closeness = (Y @ Y.T / np.linalg.norm(Y, axis=1))[column] * liked[row]

    assert model.score(users, pairs) == pytest.approx((X[users] @ Y.T)[row, column], abs=1e-5)
    expected = np.where(closeness.max(axis=1) > 0, closeness.argmax(axis=1), -1)
    assert np.array_equal(model.because(users, pairs, csr_array(liked)), expected)


def test_neighbours_are_the_nearest_allowed_others(engine):
    vectors = np.random.default_rng(0).normal(size=(60, 4))
    vectors[7] = 0
    allowed = np.arange(60) % 3 > 0
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    cosines = units @ units.T * allowed * (1 - np.eye(60))

    found = neighbours(cut(engine, vectors), 25, allowed).whole()

    assert rows(found) == [np.argsort(-row)[: min(25, (row > 0).sum())].tolist() for row in cosines]
