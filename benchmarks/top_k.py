"""Every user's top 10 unseen items from the same factors, against implicit."""

from collections.abc import Iterator

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.als import RANK, fit_ours
from benchmarks.harness import Options, Result, timed
from recsys_spark.blocks import Blocks, Local, Sparse
from recsys_spark.models.dot import Dot

K = 10
MOST_USERS = 70_000
"""Both sides take time in proportion to the users, so the first of them are enough."""


def measure(options: Options) -> Iterator[Result]:
    for shape in options.shapes:
        yield _compare(shape, options.matrix(shape))


def _compare(shape: str, matrix: csr_array) -> Result:
    given = csr_matrix(matrix)
    given.indices, given.indptr = given.indices.astype(np.int32), given.indptr.astype(np.int32)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(RANK)
    peer.user_factors, peer.item_factors = fit_ours(matrix)
    seen = given[:MOST_USERS]
    users, engine = np.arange(seen.shape[0]), Local()

    def ours() -> np.ndarray:
        blocks = Sparse.from_matrix(engine, seen)
        model = Dot(
            Blocks.of(engine, blocks.cuts, peer.user_factors[: len(users)]),
            Blocks.of(engine, blocks.column_cuts, peer.item_factors),
        )
        return blocks.map(lambda block, rows: model.top(users[rows], K, block, None), blocks.numbers()).whole().data

    our_seconds, our_scores = timed(ours, repeats=3)
    peer_seconds, (_, scores) = timed(lambda: peer.recommend(users, seen, N=K), repeats=2)
    qualities = (float(values.sum(dtype=np.float64)) / len(users) for values in (our_scores, scores))
    return Result("masked top 10", shape, "implicit", our_seconds, peer_seconds, "score of a list", *qualities)
