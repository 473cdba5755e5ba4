import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recsys_spark.blocks import Blocks, Budget, Local, Sparse
from recsys_spark.blocks.product import top_product
from recsys_spark.kernels.sparse_pairs import pair_products
from recsys_spark.kernels.sparse_top import Divisor, sparse_top
from recsys_spark.models.product import Product


def counts(rng, rows, columns, density, highest=3):
    """Small whole numbers, so that products are exact and ties are real."""
    return (rng.integers(1, highest + 1, (rows, columns)) * (rng.random((rows, columns)) < density)).astype(np.float32)


def assert_is_top(top, scores, k):
    assert top.shape == scores.shape
    assert (top.data.dtype, top.indices.dtype) == (np.float32, np.int32)
    for row, wanted in enumerate(scores):
        best = np.argsort(-wanted, kind="stable")[: min(k, (wanted > 0).sum())]
        span = slice(*top.indptr[row : row + 2])
        assert top.indices[span].tolist() == best.tolist()
        np.testing.assert_allclose(top.data[span], wanted[best], rtol=1e-6)


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0, 0.01, 0.05, 0.6]), st.sampled_from([1, 3]))
def test_top_is_normalised_and_masked_before_it_is_selected(seed, k, density, highest):
    rng = np.random.default_rng(seed)
    left, right = counts(rng, 20, 60, 0.1) - counts(rng, 20, 60, 0.03), counts(rng, 60, 1500, density, highest)
    a, b = (left**2).sum(1), (right**2).sum(0)
    excluded, allowed = counts(rng, 20, 1500, 0.2), rng.random(1500) < 0.8
    top = sparse_top(csr_array(left), csr_array(right), k, Divisor(1, b, a + 2, 1), csr_array(excluded), allowed)
    product = left @ right
    assert_is_top(top, product / (a[:, None] + b + 2 - product) * allowed * (excluded == 0), k)


@pytest.mark.parametrize("most_excluded", [0, 1, 4, 60])
@pytest.mark.parametrize("allowed_share", [0, 0.7, 1])
def test_identical_rows_and_columns_share_work_exactly(most_excluded, allowed_share):
    rng = np.random.default_rng(0)
    members = counts(rng, 1500, 4, 0.5, 1)
    sizes, allowed = members.sum(1), rng.random(1500) < allowed_share
    excluded = np.zeros((1500, 1500), np.float32)
    excluded[np.arange(1500)[:, None], rng.integers(0, 100, (1500, most_excluded))] = 1
    divisor = Divisor(0.5, sizes, sizes / 2 + 1)
    top = sparse_top(csr_array(members), csr_array(members.T), 5, divisor, csr_array(excluded), allowed)
    assert_is_top(top, members @ members.T / ((sizes[:, None] + sizes) / 2 + 1) * allowed * (excluded == 0), 5)


@pytest.mark.parametrize(("middles", "density"), [(200, 0.02), (5, 0.5)], ids=["by rows", "past hubs"])
def test_pair_products(middles, density):
    rng = np.random.default_rng(1)
    left, right = counts(rng, 300, middles, density), counts(rng, middles, 400, density)
    pairs = csr_array(counts(rng, 300, 400, 0.02))
    np.testing.assert_array_equal(
        pair_products(csr_array(left), csr_array(right), pairs), (left @ right)[pairs.nonzero()]
    )


def test_top_product_in_every_placement(engine):
    rows = counts(np.random.default_rng(2), 90, 70, 0.15)
    matrix, allowed = Sparse.from_matrix(engine, rows), np.arange(90) % 4 > 0
    top = top_product(matrix, matrix.T, 7, diagonal=False, allowed=Blocks.of(engine, matrix.cuts, allowed))
    assert_is_top(top.whole(), rows @ rows.T * allowed * (1 - np.eye(90)), 7)


@pytest.mark.parametrize("broadcast_bytes", [0, 2**30])
def test_column_panels_merge_to_the_same_top(broadcast_bytes):
    rows = counts(np.random.default_rng(3), 120, 70, 0.15)
    matrix = Sparse.from_matrix(Local(Budget(broadcast_bytes, task_bytes=10_000, block_work=200)), rows)
    sizes = np.arange(1, 121, dtype=np.float32)
    top = top_product(matrix, matrix.T, 9, lambda _: Divisor(1, sizes, 0), diagonal=False)
    assert_is_top(top.whole(), rows @ rows.T / sizes * (1 - np.eye(120)), 9)


@pytest.mark.parametrize("placement", ["local", "routed"])
def test_product_ranks_scores_and_explains(placement, request):
    engine, rng = request.getfixturevalue(placement), np.random.default_rng(4)
    left, right = counts(rng, 50, 80, 0.1), counts(rng, 80, 80, 0.1)
    ranker = Product(Sparse.from_matrix(engine, left), Sparse.from_matrix(engine, right), through_items=True)
    users = np.arange(0, 50, 3)
    top = ranker.top(users, 6, csr_array(left[users]), None)
    assert_is_top(top, left[users] @ right * (left[users] == 0), 6)
    np.testing.assert_array_equal(ranker.score(users, top), top.data)

    liked = left[users] > 1
    rows = np.repeat(np.arange(len(users)), np.diff(top.indptr))
    terms = (left[users] * liked)[rows] * right.T[top.indices]
    np.testing.assert_array_equal(
        ranker.because(users, top, csr_array(liked)), np.where(terms.any(1), terms.argmax(1), -1)
    )


@pytest.mark.parametrize("values", [[1], [1, 2, 255], [1, 256], [1, -1], [0.5, 1]])
def test_a_busy_product_is_exact_however_its_values_pack(values):
    random = np.random.default_rng(0)
    left = random.integers(1, 4, (300, 300)).astype(np.float32)
    right = random.choice(values, (300, 400)).astype(np.float32) * (random.random((300, 400)) < 0.8)
    top = sparse_top(csr_array(left), csr_array(right), 5)
    np.testing.assert_array_equal(top.data.reshape(-1, 5), -np.sort(-(left @ right))[:, :5])
