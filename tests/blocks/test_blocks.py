import gc

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array

from recsys_spark.blocks import Blocks, Budget, Local, Sparse, balanced_cuts
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.blocks.parts import store
from recsys_spark.blocks.saving import load, save
from recsys_spark.blocks.sparse import best_of_rows
from recsys_spark.kernels.gather import renumbered, times_dense
from recsys_spark.location import Location
from recsys_spark.models.dot import Dot


def test_operations_agree_with_scipy(engine):
    matrix = random_array((90, 70), density=0.2, rng=0, dtype=np.float32).tocsr()
    factors = np.random.default_rng(0).random((70, 3), np.float32)
    blocks = Sparse.from_matrix(engine, matrix)
    assert len(blocks.parts) > 2
    assert (blocks.T.whole() != matrix.T).nnz == 0
    product = blocks.times(Blocks.of(engine, blocks.column_cuts, factors))
    np.testing.assert_allclose(product.whole(), matrix @ factors, rtol=1e-5)
    assert blocks.sum(lambda block: (block.nnz, block.shape[0])) == (matrix.nnz, 90)


@given(st.lists(st.integers(0, 49), max_size=30), st.sets(st.integers(1, 49), max_size=6))
def test_take_gives_rows_in_the_order_asked(rows, inner):
    cuts, values = np.array([0, *sorted(inner), 50]), np.arange(100).reshape(50, 2)
    blocks = Blocks.of(Local(), cuts, values).map(np.copy)
    np.testing.assert_array_equal(blocks.take(np.array(rows, int)), values[rows])


@given(st.lists(st.integers(0, 299), max_size=200))
def test_renumbering_agrees_with_numpy(indices):
    found, expected = renumbered(np.array(indices, np.int32), 300), np.unique(indices, return_inverse=True)
    assert [part.tolist() for part in found] == [part.tolist() for part in expected]


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([0, 0.3]))
def test_a_product_with_dense_rows_agrees_with_scipy(seed, width, density):
    pattern = random_array((9, 20), density=density, rng=seed, dtype=np.float32).tocsr()
    table = np.random.default_rng(seed).random((20, width), np.float32)
    np.testing.assert_allclose(times_dense(pattern, table), pattern @ table, rtol=1e-5)


def test_reading_a_stored_matrix_copies_nothing(tmp_path):
    matrix = store([random_array((900, 700), density=0.2, rng=0).tocsr()], Location.of(tmp_path))[0].get()
    for array in (matrix.data, matrix.indices):
        assert not (array if array.base is None else array.base).flags.owndata


def test_a_rating_of_zero_survives_transposing(local):
    matrix = csr_array((np.array([0.0, 2.0]), ([0, 1], [1, 0])), shape=(2, 2))
    assert Sparse.from_matrix(local, matrix).T.entries == 2


def test_skewed_rows_give_balanced_blocks():
    degrees = np.random.default_rng(0).zipf(1.8, 200_000).clip(max=20_000)
    cuts = balanced_cuts(degrees, Local(Budget(block_work=100_000)))
    work = np.add.reduceat(degrees + 8, cuts[:-1])
    assert len(work) > 16
    assert work.max() <= 2 * np.median(work)


@given(st.integers(0, 999), st.integers(1, 6))
def test_best_of_rows_sorts_by_value_then_column(seed, k):
    dense = np.random.default_rng(seed).integers(-3, 4, (5, 9)).astype(np.float32)
    best = best_of_rows(csr_array(dense), k)
    for row, listed in zip(dense, np.split(best.indices, best.indptr[1:-1]), strict=True):
        assert listed.tolist() == sorted(np.flatnonzero(row), key=lambda column: (-row[column], column))[:k]


def test_stored_values_come_back_equal(tmp_path):
    nested = {"empty": np.zeros((0, 3), np.float32), "text": pa.array(["é", None]), "both": (1.5, np.arange(3))}
    first, second = store([nested, csr_array(np.eye(3))], Location.of(tmp_path))
    found = first.get()
    assert found["empty"].shape == (0, 3)
    assert found["text"].to_pylist() == ["é", None]
    assert (found["both"][0], found["both"][1].tolist()) == (1.5, [0, 1, 2])
    np.testing.assert_array_equal(second.get().toarray(), np.eye(3))


def test_a_matrix_named_twice_is_saved_once(local, tmp_path):
    vectors = Blocks.of(local, np.array([0, 2, 5]), np.ones((5, 2), np.float32))
    save(Dot(vectors, vectors), Location.of(tmp_path))
    loaded = load(Location.of(tmp_path), local)
    assert loaded.users is loaded.items
    np.testing.assert_array_equal(loaded.users.whole(), vectors.whole())


def test_loading_builds_nothing_but_saved_kinds(local, tmp_path):
    outline = ["object", "blocks.saving", "import_module", ["dict", {"name": ["plain", "this"]}]]
    (Location.of(tmp_path) / "index.json").write_json({"value": outline, "matrices": []})
    with pytest.raises(ValueError, match="import_module"):
        load(Location.of(tmp_path), local)


def test_iterating_on_a_cluster_leaves_no_lineage_or_files(cluster):
    values = Blocks.of(cluster, np.array([0, 1, 2]), np.zeros(2)).map(np.copy)
    files = len(cluster.scratch.children())
    for _ in range(10):
        values = values.map(lambda block: block + 1)
    gc.collect()
    assert values.whole().tolist() == [10, 10]
    assert len(cluster.scratch.children()) == files


def test_blas_has_one_thread_inside_tasks(engine):
    def threads(_):
        from threadpoolctl import threadpool_info

        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    assert engine.run(threads, 2) == [{1}, {1}]


def test_warm_start_matches_by_id_when_a_new_id_sorts_first(routed):
    earlier = Nodes(Blocks.of(routed, np.array([0, 1, 3]), pa.array(["b", "c", "e"])))
    today = Nodes(Blocks.of(routed, np.array([0, 2, 4]), pa.array(["a", "b", "d", "e"])))
    rows = Blocks.of(routed, earlier.cuts, np.array([[1.0], [2.0], [3.0]]))
    assert today.carry_over(earlier, rows).whole().ravel().tolist() == [0, 1, 0, 3]
