"""The measures as their definitions give them, on dense matrices."""

from functools import reduce

import numpy as np

from recsys_spark.models.paths.language import parse_path
from recsys_spark.models.paths.planner import Planner
from recsys_spark.models.paths.similarity import nearest
from tests.networks import network_of


def along(network, text, measure=None, k=1000, **options):
    planner = Planner(network)
    return nearest(planner, parse_path(text, planner.schema), measure, k, **options).whole()


def random_network(engine, seed=0):
    """With weights, a self-relation, and nodes that have no edge."""
    rng = np.random.default_rng(seed)

    def edges(rows, columns, density, highest):
        matrix = rng.integers(1, highest + 1, (rows, columns)) * (rng.random((rows, columns)) < density)
        matrix[0] = matrix[:, 1] = 0
        return matrix

    trust, tags = edges(40, 40, 0.08, 3) * (1 - np.eye(40)), edges(30, 8, 0.2, 4)
    return network_of(engine, ratings=edges(40, 30, 0.15, 5), trust=trust, tag=("item", "tag", tags))


def ratio(a, b):
    return np.divide(a, b, out=np.zeros(np.broadcast(a, b).shape), where=b != 0)


def adjacency(network, step, level=None):
    if step.matched:
        matrix = network.ratings.whole().toarray() == level
    else:
        matrix = network.relations[step.relation].matrix.whole().toarray()
    return (matrix.T if step.backwards else matrix).astype(float)


def counts(network, path, levels=range(1, 6)):
    levels = levels if any(step.matched for step in path) else [None]
    return sum(reduce(np.matmul, [adjacency(network, step, level) for step in path]) for level in levels)


def pathsim(M, shrinkage=0):
    return ratio(M, (np.diag(M)[:, None] + np.diag(M)) / 2 + shrinkage)


def hetesim(network, path, raw=False):
    steps = [adjacency(network, step) for step in path]
    if len(steps) % 2:
        W = steps[len(steps) // 2]
        sources, targets = W.nonzero()
        root = np.sqrt(W[sources, targets])
        to_edges, from_edges = np.eye(len(W))[:, sources] * root, root[:, None] * np.eye(W.shape[1])[targets]
        steps[len(steps) // 2 : len(steps) // 2 + 1] = to_edges, from_edges
    half = len(steps) // 2
    L, R = (
        reduce(np.matmul, [ratio(step, step.sum(1, keepdims=True)) for step in side])
        for side in (steps[:half], [step.T for step in reversed(steps[half:])])
    )
    return L @ R.T if raw else ratio(L @ R.T, np.outer(np.linalg.norm(L, axis=1), np.linalg.norm(R, axis=1)))


def overlap(H, measure, shrinkage=0):
    H = H if measure == "cosine" else (H > 0).astype(float)
    common, sizes = H @ H.T, (H**2).sum(1)
    denominators = {"jaccard": sizes[:, None] + sizes - common, "cooccurrence": sizes[:, None]}
    return ratio(common, denominators.get(measure, np.sqrt(np.outer(sizes, sizes))) + shrinkage)


def reference(network, text, measure, shrinkage=0):
    path = parse_path(text, Planner(network).schema)
    match measure:
        case "count":
            scores = counts(network, path)
        case "pathsim":
            scores = pathsim(counts(network, path), shrinkage)
        case "pathsim_by_level":
            scores = sum(pathsim(counts(network, path, [level]), shrinkage) for level in range(1, 6))
        case "hetesim" | "raw_hetesim":
            scores = hetesim(network, path, measure == "raw_hetesim")
        case _:
            scores = overlap(counts(network, path[: len(path) // 2]), measure, shrinkage)
    return scores * (1 - np.eye(len(scores))) if path[0].source == path[-1].target else scores


def assert_best(top, scores, k):
    """Up to the order of near-ties."""
    assert top.shape == scores.shape
    assert top.nnz
    for row, wanted in enumerate(scores):
        span = slice(*top.indptr[row : row + 2])
        assert len(set(top.indices[span])) == len(top.indices[span])
        np.testing.assert_allclose(top.data[span], -np.sort(-wanted[wanted > 0])[:k], rtol=1e-4)
        np.testing.assert_allclose(top.data[span], wanted[top.indices[span]], rtol=1e-4)
