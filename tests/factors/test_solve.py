import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_spark.kernels.solve import Neighbours, solve_rows
from recsys_spark.kernels.start_values import start_values
from tests.factors.planted import masked

ROWS, COLUMNS = 6, 90


@pytest.mark.parametrize("width", [8, 16])
@given(seed=st.integers(0, 10**6), density=st.sampled_from([0, 0.05, 0.5, 1]))
def test_rows_reach_the_dense_solution(width, seed, density):
    random = np.random.default_rng(seed)
    diagonal, ridge, pull = random.random(width) + 1, random.random(ROWS), random.normal(size=(ROWS, width))
    latent, free = np.arange(width) < width - 2, np.arange(width) < width - 1
    before = random.normal(size=(ROWS, width)).astype(np.float32)
    matrices = np.eye(width) * (diagonal + ridge[:, None] * latent)[:, None]
    sides, terms, values = pull.copy(), [], []
    for mask in latent, np.ones(width):
        kept, table = random.random((ROWS, COLUMNS)) < density, random.normal(size=(COLUMNS, width))
        w, t, y = random.random(kept.shape) * kept, random.normal(size=kept.shape) * kept, table * mask
        pattern = masked(w, kept)
        terms.append(Neighbours(pattern.indptr, pattern.indices, w[kept], t[kept], table, mask))
        matrices += np.einsum("ij,jk,jl->ikl", w, y, y)
        sides += t @ y
        values.append((w * (before @ y.T) ** 2 - 2 * t * (before @ y.T)).sum())

    rows = before.copy()
    found = solve_rows(rows, terms, diagonal=diagonal, ridge=ridge, latent=latent, free=free, pull=pull, steps=40)

    sides -= matrices[:, :, -1] * before[:, -1:]
    expected = np.linalg.solve(matrices[:, :-1, :-1], sides[:, :-1, None])[..., 0]
    np.testing.assert_allclose(rows[:, :-1], expected, atol=1e-3)
    np.testing.assert_array_equal(rows[:, -1], before[:, -1])
    np.testing.assert_allclose(found, values, rtol=1e-4, atol=1e-3)


def test_start_values_follow_the_key_and_the_seed():
    keys = np.arange(5000, dtype=np.uint64)
    values = start_values(keys, 7, seed=1)
    np.testing.assert_array_equal(start_values(keys[::-3], 7, seed=1), values[::-3])
    both = np.hstack([values, start_values(keys, 7, seed=2)])
    np.testing.assert_allclose(both.T @ both / len(keys), np.eye(14), atol=0.06)
