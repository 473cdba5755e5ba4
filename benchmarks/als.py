"""Implicit ALS from a matrix in memory, against `implicit`, on the same objective."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_array, csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.harness import Options, Result, timed
from recsys_spark.blocks import Blocks, Local, Sparse
from recsys_spark.blocks.nodes import Nodes
from recsys_spark.kernels.pair_dots import pair_dots
from recsys_spark.models.als import ALS
from recsys_spark.models.network import ITEM, USER, Network

RANK, ITERATIONS, ALPHA, REGULARISATION = 64, 10, 10.0, 10.0
MODEL = ALS(rank=RANK, iterations=ITERATIONS, alpha=ALPHA, regularisation=REGULARISATION, frequency_scaling=0)


def loss(
    events: csr_array,
    users: np.ndarray,
    items: np.ndarray,
    alpha: float = ALPHA,
    regularisation: float = REGULARISATION,
) -> float:
    """Σ c·(p − x·y)² over all pairs + λ·(‖X‖² + ‖Y‖²), with c = 1 + α·events, divided by the number of events."""
    scores = pair_dots(events, users, items).astype(np.float64)
    grams = [factors.T.astype(np.float64) @ factors for factors in (users, items)]
    observed = ((1 + alpha * events.data) * (1 - scores) ** 2 - scores**2).sum()
    return float(observed + np.vdot(*grams) + regularisation * sum(map(np.trace, grams))) / events.nnz


def nodes_of(matrix: Sparse, rows: str = USER, columns: str = ITEM) -> dict[str, Nodes]:
    """Ids for a matrix that has only numbers."""
    return {
        name: Nodes(Blocks.of(matrix.engine, cuts, pa.array(np.arange(cuts[-1]) + 10**9).cast(pa.string())))
        for name, cuts in ((rows, matrix.cuts), (columns, matrix.column_cuts))
    }


def fit_ours(events: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Cutting into blocks, hashing ids and transposing are all part of the work."""
    feedback = Sparse.from_matrix(Local(), events)
    factors = MODEL.fit(Network(nodes_of(feedback), feedback=feedback)).factors
    return factors[USER].whole(), factors[ITEM].whole()


def fit_implicit(confidence: csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    # Its own threads use every core, and it asks for BLAS to have one.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(RANK, REGULARISATION, iterations=ITERATIONS, random_state=0)
        model.fit(confidence, show_progress=False)
    return model.user_factors, model.item_factors


def measure(options: Options) -> Iterator[Result]:
    for shape in options.shapes:
        events = options.matrix(shape)
        arrays = 1 + ALPHA * events.data, events.indices.astype(np.int32), events.indptr.astype(np.int32)
        confidence = csr_matrix(arrays, shape=events.shape)
        fit_ours(events[:100])  # Loads the compiled kernel.
        our_seconds, ours = timed(partial(fit_ours, events))
        peer_seconds, theirs = timed(partial(fit_implicit, confidence))
        losses = loss(events, *ours), loss(events, *theirs)
        yield Result("ALS from a matrix in memory", shape, "implicit", our_seconds, peer_seconds, "loss", *losses)
