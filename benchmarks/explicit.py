"""Ten million planted ratings: `mf` and `cmf` against cmfrec and MLlib, `socialmf` against `mf`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import cmfrec
import numpy as np
import pyarrow as pa
from scipy.sparse import coo_matrix, csr_array
from threadpoolctl import threadpool_limits

from benchmarks.als import nodes_of
from benchmarks.harness import Options, Result, timed
from benchmarks.mllib import fit_mllib, mllib_session
from recsys_spark.blocks import Local, Sparse
from recsys_spark.blocks.sparse import only
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.models.base import Model
from recsys_spark.models.cmf import CMF
from recsys_spark.models.mf import MF
from recsys_spark.models.network import CATEGORY, ITEM, TRUST, USER, Network, Relation
from recsys_spark.models.socialmf import SocialMF

USERS, ITEMS, DRAWS, GROUPS, CATEGORIES, FRIENDS, TRUE_RANK = 100_000, 20_000, 11_200_000, 500, 200, 10, 10
RANK, ITERATIONS, REGULARISATION, RATED_WEIGHT = 30, 10, 15.0, 0.5
MLLIB_REGULARISATION = 0.06
"""MLlib multiplies it by each row's count."""


@dataclass
class Planted:
    train: csr_array
    test: csr_array
    trust: csr_array
    categories: csr_array

    @classmethod
    def of(cls, share: float) -> Self:
        """Biases, factors and noise. Users resemble their group, whom they trust, and items their category."""
        random, users = np.random.default_rng(0), int(USERS * share) // GROUPS * GROUPS

        def pattern(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
            places = rows.astype(np.int32), columns.astype(np.int32)
            return csr_array((np.ones(len(rows), np.float32), places), shape=shape).sign()

        def draw(count: int, skew: float) -> np.ndarray:
            activity = random.lognormal(0, skew, count)
            return random.choice(count, int(DRAWS * share), p=activity / activity.sum())

        def factors(count: int, kinds: int) -> np.ndarray:
            centres = random.normal(size=(kinds, TRUE_RANK))[np.arange(count) % kinds]
            return 0.33 * (centres + random.normal(size=centres.shape))

        ratings = pattern(draw(users, 1.0), draw(ITEMS, 1.2), (users, ITEMS))
        biases = random.normal(0, 0.35, users).repeat(np.diff(ratings.indptr))
        biases += random.normal(0, 0.35, ITEMS)[ratings.indices]
        tastes = pair_dots(ratings, factors(users, GROUPS), factors(ITEMS, CATEGORIES))
        ratings.data = (3.5 + biases + tastes + random.normal(0, 0.6, ratings.nnz)).astype(np.float32)
        held_out, trusters = random.random(ratings.nnz) < 0.05, np.arange(users).repeat(FRIENDS)
        trustees = (trusters + GROUPS * random.integers(1, users // GROUPS, len(trusters))) % users
        categories = pattern(np.arange(ITEMS), np.arange(ITEMS) % CATEGORIES, (ITEMS, CATEGORIES))
        trust = pattern(trusters, trustees, (users, users))
        return cls(only(ratings, ~held_out), only(ratings, held_out), trust, categories)

    def rmse(self, predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions - self.test.data) ** 2)))


def ours(data: Planted, model: Model) -> tuple[float, float]:
    """Seconds and RMSE. Cutting into blocks, hashing ids and transposing are part of the work."""

    def fit() -> Any:
        ratings = Sparse.from_matrix(Local(), data.train)
        categories = Sparse.from_matrix(Local(), data.categories, ratings.column_cuts)
        edges = {CATEGORY: Relation(ITEM, CATEGORY, categories)}
        if isinstance(model, SocialMF):
            edges[TRUST] = Relation(USER, USER, Sparse.from_matrix(Local(), data.trust, ratings.cuts, ratings.cuts))
        nodes = nodes_of(ratings) | nodes_of(categories, ITEM, CATEGORY)
        return model.fit(Network(nodes, edges, feedback=ratings, ratings=ratings)).predictor

    seconds, predictor = timed(fit)
    return seconds, data.rmse(predictor.score(np.arange(data.test.shape[0]), data.test))


def by_cmfrec(data: Planted, collective: bool) -> tuple[float, float]:
    """With conjugate gradient throughout and nothing precomputed, which is cmfrec at its fastest."""
    model = cmfrec.CMF(
        k=RANK,
        lambda_=REGULARISATION,
        niter=ITERATIONS,
        add_implicit_features=collective,
        w_implicit=RATED_WEIGHT,
        NA_as_zero_item=collective,
        center_I=False,
        finalize_chol=False,
        precompute_for_predictions=False,
    )
    attributes = coo_matrix(data.categories) if collective else None
    with threadpool_limits(1, "blas"):
        seconds, _ = timed(partial(model.fit, coo_matrix(data.train), I=attributes))
    return seconds, data.rmse(model.predict(*data.test.tocoo().coords))


def by_mllib(data: Planted) -> tuple[float, float]:
    """MLlib has no biases, so it gets centred ratings and two more factors."""
    spark, train, mean = mllib_session(), data.train.tocoo(), data.train.data.mean()
    frame = spark.createDataFrame(pa.table({"user": train.row, "item": train.col, "rating": train.data - mean}))
    frame = frame.repartition(spark.sparkContext.defaultParallelism)
    settings = False, RANK + 2, ITERATIONS, MLLIB_REGULARISATION, 1.0
    fit_mllib(spark, frame.limit(20_000), *settings)  # The JVM compiles its code.
    seconds, *found = fit_mllib(spark, frame, *settings)
    spark.stop()
    factors = (np.pad(each, [(0, size - len(each)), (0, 0)]) for each, size in zip(found, train.shape, strict=True))
    return seconds, data.rmse(mean + pair_dots(data.test, *factors))


def measure(options: Options) -> Iterator[Result]:
    data = Planted.of(options.share)
    # We measure ratings in their standard deviation, so this λ gives the factors cmfrec's penalty.
    unit = float(data.train.data.std())
    regularisation = REGULARISATION / unit
    shared = {"rank": RANK, "iterations": ITERATIONS, "regularisation": regularisation, "frequency_scaling": 0}
    cmf = CMF(**shared, rated_weight=RATED_WEIGHT, relation_weight=1, relation_alpha=0)
    ours(Planted.of(0.01), cmf)  # These load the compiled kernels.
    ours(Planted.of(0.01), MF(**shared))

    def result(work: str, peer: str, own: tuple[float, float], other: tuple[float, float]) -> Result:
        return Result(work, f"{data.train.nnz / 1e6:.1f}M ratings", peer, own[0], other[0], "RMSE", own[1], other[1])

    plain = ours(data, MF(**shared))
    yield result("mf", "cmfrec", plain, by_cmfrec(data, collective=False))
    yield result("cmf", "cmfrec", ours(data, cmf), by_cmfrec(data, collective=True))
    yield result("socialmf", "our mf", ours(data, SocialMF(**shared)), plain)
    like_mllib = shared | {"regularisation": MLLIB_REGULARISATION / unit, "frequency_scaling": 1}
    yield result("mf, with MLlib's penalty", "MLlib", ours(data, MF(**like_mllib)), by_mllib(data))
