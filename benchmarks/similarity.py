"""Each measure's top 100 items from a matrix in memory, against the fastest peer that can compute it.

The peers get both cores and a ready transpose. Ours includes cutting into blocks and transposing.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import similaripy
from scipy.sparse import csr_array, csr_matrix, diags
from sparse_dot_topn import sp_matmul_topn

from benchmarks.als import nodes_of
from benchmarks.harness import Options, Result, timed
from recsys_spark.blocks import Local, Sparse
from recsys_spark.blocks.product import inverse
from recsys_spark.models.measures import ON_SETS, nearest_rows
from recsys_spark.models.network import ITEM, USER, Network, Relation
from recsys_spark.models.paths.language import parse_path
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import nearest
from recsys_spark.models.rp3beta import item_walks

K, BETA = 100, 0.5
MEASURES = ("cosine", *ON_SETS, "count", "pathsim", "hetesim", "rp3beta")
THREADS = len(os.sched_getaffinity(0))


def ours(measure: str, events: csr_array) -> Sparse:
    matrix = Sparse.from_matrix(Local(), events)
    if measure == "rp3beta":
        return item_walks(matrix.T, matrix, 1, BETA, K)
    if measure in ("cosine", *ON_SETS):
        return nearest_rows(matrix.T, matrix, measure, K)
    planner = Planner(Network(nodes_of(matrix), {"events": Relation(USER, ITEM, matrix)}))
    return nearest(planner, parse_path("item-user-item", planner.schema), measure, K)


def peers(measure: str, items: csr_matrix, users: csr_matrix) -> dict[str, Callable[[], csr_matrix]]:
    """They list an item as its own neighbour, so they are asked for one more.

    SciPy is left out: it has one thread and no top-k, and its full product of the wide shape takes gigabytes.
    """
    shared = {"k": K + 1, "num_threads": THREADS, "verbose": False, "format_output": "csr"}
    calls = {
        "cosine": similaripy.cosine,
        "jaccard": similaripy.jaccard,
        "cooccurrence": partial(similaripy.asymmetric_cosine, alpha=1),
        "damped_cooccurrence": similaripy.cosine,
        "count": similaripy.dot_product,
        "pathsim": similaripy.dice,
        "hetesim": similaripy.cosine,  # On item-user-item, that is what it comes to.
        "rp3beta": partial(similaripy.rp3beta, alpha=1, beta=BETA),
    }
    found = {"similaripy": partial(calls[measure], items, users, **shared)}
    if measure not in ("jaccard", "pathsim"):  # Their divisors are not a product of two scalings.
        found["sparse_dot_topn"] = partial(_scaled_product, measure, items, users)
    return found


def _scaled_product(measure: str, items: csr_matrix, users: csr_matrix) -> csr_matrix:
    def sums(matrix: csr_matrix) -> np.ndarray:
        return np.asarray(matrix.sum(axis=1)).ravel()

    def scaled(matrix: csr_matrix, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> csr_matrix:
        values = matrix.data if rows is None else matrix.data * np.repeat(rows, np.diff(matrix.indptr))
        values = values if columns is None else values * columns[matrix.indices]
        return csr_matrix((values, matrix.indices, matrix.indptr), shape=matrix.shape)

    if measure == "rp3beta":
        popularity = sums(items)
        items, users = (
            scaled(items, inverse(popularity)),
            scaled(users, inverse(sums(users)), inverse(popularity, BETA)),
        )
    elif measure == "cooccurrence":
        items = scaled(items, inverse(sums(items)))
    elif measure != "count":
        units = inverse(sums(items.power(2)), 0.5)
        items, users = scaled(items, units), scaled(users, None, units)
    return sp_matmul_topn(items, users, K + 1, sort=True, n_threads=THREADS)


def mean_best(top: csr_array | csr_matrix) -> float:
    """The mean score of an item's nearest other item, which is the same for all who compute the same measure."""
    top = csr_matrix(top)
    return float((top - diags(top.diagonal())).max(axis=1).mean())


def measure(options: Options) -> Iterator[Result]:
    for shape in options.shapes:
        binary = Sparse.from_matrix(Local(), options.matrix(shape)).whole()
        weighted = binary.copy()
        weighted.data = np.random.default_rng(0).integers(1, 6, binary.nnz).astype(np.float32)
        ours("cosine", binary[:100])  # Loads the compiled kernel.
        for name, events in (("binary", binary), ("weighted", weighted)):
            users = csr_matrix(events)
            items = users.T.tocsr()
            for each in MEASURES if name == "binary" else [each for each in MEASURES if each not in ON_SETS]:
                seconds, found = timed(partial(ours, each, events))
                runs = {peer: timed(call) for peer, call in peers(each, items, users).items()}
                peer = min(runs, key=lambda peer: runs[peer][0])
                scores = mean_best(found.whole()), mean_best(runs[peer][1])
                yield Result(
                    f"{each}, top {K}", f"{shape}, {name}", peer, seconds, runs[peer][0], "best score", *scores
                )
