import numpy as np
import pytest
from scipy.sparse import csr_array

from recsys_spark.errors import InputError
from recsys_spark.models.base import Schema
from recsys_spark.models.biases import fit_biases
from recsys_spark.models.svd import SVD
from tests.networks import network_of

_random = np.random.default_rng(0)
RATINGS = _random.integers(1, 6, (50, 30)) * (_random.random((50, 30)) < 0.4)
EVENTS = np.sign(RATINGS) * 1.0
CASTS = (_random.random((30, 8)) < 0.3) * 1.0


def everything(scorer):
    return scorer.score(np.arange(50), csr_array(np.ones((50, 30)))).reshape(50, 30)


def truncated(matrix, rank):
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    return U[:, :rank] * s[:rank] @ Vt[:rank]


@pytest.mark.parametrize("rank", [3, 64])
def test_zero_fill(routed, rank):
    fitted = SVD(rank=rank, iterations=20).fit(network_of(routed, EVENTS))
    np.testing.assert_allclose(everything(fitted.ranker), truncated(EVENTS, rank), atol=1e-3)


def test_mean_fill(routed):
    network = network_of(routed, ratings=RATINGS)
    means = everything(fit_biases(network.ratings))
    fitted = SVD(rank=3, fill="mean", iterations=20).fit(network)
    np.testing.assert_allclose(
        everything(fitted.predictor), means + truncated((RATINGS - means) * EVENTS, 3), atol=1e-3
    )


def test_diffusion_fill(engine):
    M = CASTS @ CASTS.T
    S = 2 * M / np.maximum(np.add.outer(np.diag(M), np.diag(M)), 1)
    filled = EVENTS + 0.5 * EVENTS @ (S / np.maximum(S.sum(axis=1, keepdims=True), 1e-9))
    model = SVD(rank=20, fill="diffusion", path="item-actor-item", diffusion=0.5, iterations=1)
    fitted = model.fit(network_of(engine, EVENTS, cast=("item", "actor", CASTS)))
    found = engine.run(lambda _: everything(fitted.ranker), 1)[0]
    np.testing.assert_allclose(found, truncated(filled, 20), atol=0.01)


def test_wrong_settings_name_their_cure(local):
    schema = Schema({"ratings": ("user", "item"), "trust": ("user", "user")})
    with pytest.raises(InputError, match="set both or neither"):
        SVD.parse({"fill": "diffusion"}, "svd")
    with pytest.raises(InputError, match="come back the way it went"):
        SVD(fill="diffusion", path="item-user-user-item").check(schema)
    with pytest.raises(InputError, match="needs a rating column"):
        SVD(fill="mean").fit(network_of(local, EVENTS))
