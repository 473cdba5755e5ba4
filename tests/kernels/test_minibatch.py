"""Each kernel's first step against the gradient of its written objective."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array
from scipy.special import log_expit

from recsys_spark.kernels.minibatch import Table, exponentiate, shuffled_baskets
from recsys_spark.kernels.pairwise import bpr_epoch
from recsys_spark.kernels.skip_gram import skip_gram_epoch

RATE = 1e-3


def steady(vectors):
    """With so long a past, an Adagrad step at a rate of 1,000 is RATE times the gradient."""
    return Table(vectors.astype(np.float32), np.full(len(vectors), 1e12, np.float32))


def assert_steps_follow_gradient(objective, before, after):
    gradient = approx_fprime(before.ravel(), lambda flat: objective(flat.reshape(before.shape)), 1e-6)
    np.testing.assert_allclose((after - before).ravel() / RATE, gradient, atol=0.01)


def test_bpr_steps():
    random = np.random.default_rng(0)
    R = (random.random((6, 9)) < 0.4) * random.uniform(0.5, 2, (6, 9)).astype(np.float32)
    X, Y = random.normal(0, 0.6, (6, 4)), random.normal(0, 0.6, (9, 4))
    X[:, -1] = 1

    def objective(free, Y):
        X = np.column_stack([free, np.ones(6)])
        scores = X @ Y.T
        ranked = (log_expit(scores[:, :, None] - scores[:, None, :]) * (R == 0)[:, None, :]).mean(axis=2)
        return (R * (ranked - 0.1 / 2 * ((X**2).sum(axis=1)[:, None] + (Y**2).sum(axis=1)))).sum()

    users, items = steady(X), steady(Y)
    bpr_epoch(csr_array(R), users, items, 0.1, 1000, 1000, random)
    assert_steps_follow_gradient(lambda free: objective(free, Y), X[:, :-1], users.vectors[:, :-1])
    assert_steps_follow_gradient(lambda Y: objective(X[:, :-1], Y), Y, items.vectors)
    assert (users.vectors[:, -1] == 1).all()


def test_skip_gram_steps():
    random = np.random.default_rng(0)
    R = np.array([[1, 1, 1, 0, 0], [0, 1, 0, 1, 0], [1, 0, 0, 0, 0]], np.float32)
    U, V = random.normal(0, 0.6, (2, 5, 3))

    def objective(U, V):
        total = 0
        for basket in [0, 1, 2], [1, 3]:
            for i in basket:
                total += np.mean([log_expit(U[i] @ V[j]) for j in basket if j != i]) + 2 * log_expit(-U[i] @ V[4])
                total -= 0.1 / 2 * (U[i] @ U[i] + V[i] @ V[i])
        return total

    inputs, outputs = steady(U), steady(V)
    skip_gram_epoch(csr_array(R), inputs, outputs, np.array([4], np.int32), 8, 2, 0.1, 1000, random)
    assert_steps_follow_gradient(lambda U: objective(U, V), U, inputs.vectors)
    assert_steps_follow_gradient(lambda V: objective(U, V), V, outputs.vectors)


@given(st.lists(st.integers(0, 40), min_size=1), st.integers(1, 16))
def test_baskets_hold_each_entry_once_and_in_its_own_row(lengths, size):
    R = csr_array(np.arange(40) < np.array(lengths)[:, None])
    entries, baskets = shuffled_baskets(R, size, np.random.default_rng(0))
    dealt = sorted((row, entry) for row, start, stop in baskets for entry in entries[start:stop])
    assert dealt == list(zip(R.nonzero()[0], range(R.nnz), strict=True))
    assert all(0 < stop - start <= size for _, start, stop in baskets)


def test_exponentiate():
    given = np.linspace(-40, 40, 1001, dtype=np.float32)
    values = given.copy()
    exponentiate(values)
    np.testing.assert_allclose(values, np.exp(given.clip(-30, 30)), rtol=2e-3)
